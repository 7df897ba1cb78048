"""Reads a log stream's HTTP response without blocking, so that one thread can follow many containers.

A live log arrives as one TLS record a line. An HTTP library would spend two system calls and a dozen Python frames on
each, so this takes whatever the socket holds in one call and decrypts it from memory. docs/performance.md has the gain.
"""

import http.client
import socket
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any

from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util import Url, make_headers

from restart_loss.kube.credentials import Credentials
from restart_loss.kube.http_response import ResponseParser

CONNECT_SECONDS = 5.0
READ_BYTES = 256 * 1024
TLS_RECORD_BYTES = 16 * 1024
# Enough for most lines, and small enough for Python's quickest allocator. A longer record takes several reads.
DECRYPTED_BYTES = 470
MAX_HEAD_BYTES = 64 * 1024

# TCP keepalives detect a dead connection after 30 s.
_KEEPALIVE = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
SOCKET_OPTIONS: list[tuple[int, int, int | bytes]] = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *((socket.IPPROTO_TCP, getattr(socket, name), n) for name, n in _KEEPALIVE.items() if hasattr(socket, name)),
]


class ResponseStream(ABC):
    """A long response that is read piece by piece."""

    @property
    @abstractmethod
    def over(self) -> bool:
        """Whether there is nothing more to read."""

    @abstractmethod
    def read(self, timeout: float) -> bytes: ...

    def read_all(self, limit: int, timeout: float) -> bytes:
        """The body, or as much of it as comes within the limits."""
        deadline, body = time.monotonic() + timeout, bytearray()
        while not self.over and len(body) < limit and (left := deadline - time.monotonic()) > 0:
            body += self.read(left)
        return bytes(body[:limit])


class HttpStream(ResponseStream):
    status: int
    headers: http.client.HTTPMessage

    def __init__(self, credentials: Credentials) -> None:
        self.ended = False  # The server finished the response.
        self.broken = False  # The connection was lost before that.
        self._socket: socket.socket = open_connection(credentials, tls=False).sock
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls: ssl.SSLObject | None = None
        self._unread = b""
        self._response = ResponseParser()
        self._closed_by_peer = False
        if credentials.server.scheme == "https":
            name = credentials.tls_name or (credentials.server.host or "").strip("[]")
            try:
                self._tls = credentials.tls.wrap_bio(self._incoming, self._outgoing, server_hostname=name)
                self._handshake(self._tls)
            except BaseException:
                self.close()
                raise

    def request(self, target: str, headers: Mapping[str, str], timeout: float) -> None:
        """Sends a GET and waits for the response's headers."""
        lines = [f"GET {target} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        request = "\r\n".join(lines).encode("latin-1")
        if self._tls:
            self._tls.write(request)
            request = self._outgoing.read()
        self._socket.sendall(request)
        deadline, response, size = time.monotonic() + timeout, self._response, 0
        while response.status is None:
            if response.malformed:
                raise ConnectionError("the answer is not HTTP")
            if self._closed_by_peer or size > MAX_HEAD_BYTES:
                raise ConnectionError("the connection ended without an answer")
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError("timed out")
            size += len(received := self._receive(left))
            self._unread = self._decode_body(received)
        self.status, self.headers = response.status, response.headers

    @property
    def over(self) -> bool:
        return (self.ended or self.broken) and not self._unread

    def read(self, timeout: float = 0) -> bytes:
        """The body bytes that have arrived, waiting up to `timeout` for some. Never raises: see `broken`."""
        if self._unread or self.ended or self.broken:
            unread, self._unread = self._unread, b""
            return unread
        return self._decode_body(self._receive(timeout))

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def _handshake(self, tls: ssl.SSLObject) -> None:
        while True:
            try:
                return tls.do_handshake()
            except ssl.SSLWantReadError:
                self._socket.sendall(self._outgoing.read())
                if not (received := self._socket.recv(TLS_RECORD_BYTES)):
                    raise ConnectionError("the connection ended during the TLS handshake") from None
                self._incoming.write(received)

    def _receive(self, timeout: float) -> bytes:
        try:
            if timeout != self._socket.gettimeout():
                self._socket.settimeout(timeout)
            received = self._socket.recv(READ_BYTES)
        except (BlockingIOError, TimeoutError) as error:
            # The kernel's own time-out, after unanswered keepalives, has an errno; that of `settimeout` has none.
            self._closed_by_peer = isinstance(error, TimeoutError) and error.errno is not None
            return b""
        except OSError:
            received = b""
        self._closed_by_peer = not received
        if not self._tls:
            return received
        self._incoming.write(received)
        records: list[bytes] = []
        try:
            records.extend(iter(partial(self._tls.read, DECRYPTED_BYTES), b""))
            self._closed_by_peer = True
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError:
            self._closed_by_peer = True
        return b"".join(records)

    def _decode_body(self, data: bytes) -> bytes:
        response = self._response
        body = response.feed(data)
        self.ended = response.ended or (self._closed_by_peer and response.ends_with_the_connection)
        self.broken = (self._closed_by_peer or response.malformed) and not self.ended
        return body


def proxy_headers(proxy: Url) -> dict[str, str]:
    return make_headers(proxy_basic_auth=proxy.auth)


def open_connection(credentials: Credentials, *, tls: bool) -> HTTPConnection:
    """Connects to the API server, through a tunnel if there is a proxy."""
    server, proxy = credentials.server, credentials.proxy
    host, port = (server.host or "").strip("[]"), server.port or (443 if server.scheme == "https" else 80)
    first_hop = ((proxy.host or "").strip("[]"), proxy.port or 80) if proxy else (host, port)
    options: dict[str, Any] = {"timeout": CONNECT_SECONDS, "socket_options": SOCKET_OPTIONS}
    if tls:
        options |= credentials.urllib3_tls_options()
    connection = (HTTPSConnection if tls else HTTPConnection)(*first_hop, **options)
    if proxy:
        connection.set_tunnel(host, port, headers=proxy_headers(proxy))
    try:
        connection.connect()
    except BaseException:
        connection.close()
        raise
    return connection

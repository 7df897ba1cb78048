"""The project's own `HttpStream` beside batched urllib3 reads, over TLS on loopback with a chunk for each line."""

import socket
import ssl
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path

import urllib3

from benchmarks import load
from benchmarks.measure import Row, cpu_seconds
from restart_loss.kube.client import Api
from restart_loss.kube.credentials import Credentials

BATCHES, ROUNDS = 300, 5
TIMEOUT = 10.0
LOG_LINE = b'2026-01-01T00:00:00.123456789Z INFO:     10.244.0.7:51234 - "GET /jobs/5f2c9d1e HTTP/1.1" 200 OK\n'

Read = Callable[[int], bytes]  # Is given the number of bytes that are waiting.
Reader = Callable[[Credentials], AbstractContextManager[Read]]


class _Loopback(Credentials):
    def __init__(self, port: int, certificate: Path) -> None:
        self.server, self.namespace = urllib3.util.parse_url(f"https://127.0.0.1:{port}"), ""
        self.tls = ssl.create_default_context(cafile=certificate)

    def authorization(self) -> None:
        return None


@contextmanager
def _ours(credentials: Credentials) -> Iterator[Read]:
    with closing(Api(credentials).stream("/", {})) as stream:
        yield lambda _: stream.read(TIMEOUT)


@contextmanager
def _urllib3(method: str, credentials: Credentials) -> Iterator[Read]:
    """Knowing the batch's size favours `read`: on a real stream it would block until that much had come."""
    with (
        urllib3.PoolManager(ssl_context=credentials.tls, timeout=TIMEOUT) as pool,
        closing(pool.request("GET", credentials.server.url, preload_content=False)) as response,
    ):
        chunks = response.stream(None)
        yield (lambda _: next(chunks)) if method == "stream" else getattr(response, method)


def _accept(listener: socket.socket, tls: ssl.SSLContext) -> ssl.SSLSocket:
    connection = tls.wrap_socket(listener.accept()[0], server_side=True)
    connection.settimeout(TIMEOUT)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.recv(4096)
    connection.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
    return connection


def _read_batch(read: Read, batch: bytes) -> None:
    received = b""
    while len(received) < len(batch) and (piece := read(len(batch) - len(received))):
        received += piece
    if received != batch:
        raise RuntimeError("the reader did not return what was sent")


def _seconds(reader: Reader, pem: Path, line: bytes, lines_per_batch: int) -> float:
    """One thread sends a batch and then reads it, so that only the reading is timed."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    chunk, spent = b"%x\r\n%s\r\n" % (len(line), line), 0.0
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as threads:
        listener.settimeout(TIMEOUT)
        accepted = threads.submit(_accept, listener, tls)
        with reader(_Loopback(listener.getsockname()[1], pem)) as read, accepted.result() as server:
            for _ in range(BATCHES):
                for _ in range(lines_per_batch):
                    server.sendall(chunk)
                spent += cpu_seconds(partial(_read_batch, read, line * lines_per_batch))
    return spent / BATCHES / lines_per_batch


def rows() -> Iterator[Row]:
    event = b'{"type":"MODIFIED","object":%s}\n' % bytes(load.pod_event(0, 1, 0, 1).object)
    readers: list[Reader] = [_ours, *(partial(_urllib3, method) for method in ("read", "read1", "stream"))]
    with tempfile.TemporaryDirectory() as folder:
        pem = Path(folder, "server.pem")
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=benchmark"
        command += " -addext subjectAltName=IP:127.0.0.1 -keyout - -out -"
        pem.write_bytes(subprocess.run(command.split(), check=True, capture_output=True).stdout)
        for work, line, lines_per_batch, uses_ours in (
            ("Reading a log stream, 100 lines at a time", LOG_LINE, 100, True),
            ("Reading a watch, 10 events at a time", event, 10, False),
            ("Reading a watch, an event at a time", event, 1, False),
        ):
            rounds = [[_seconds(reader, pem, line, lines_per_batch) for reader in readers] for _ in range(ROUNDS)]
            ours, *peers = map(min, zip(*rounds, strict=True))
            peer = min(peers)
            measured = f"{peer / ours:.1f} times as fast as urllib3 ({ours * 1e6:.1f} and {peer * 1e6:.1f} µs a line)"
            yield Row(work, measured, "the faster is in use", (ours < peer) == uses_ours)

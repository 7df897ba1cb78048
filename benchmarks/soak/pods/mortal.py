"""What every program of the soak has: ways to die, and receipts for its callers.

A poll cannot tell a job that was lost from one that finished just before the death, nor who took a job over. So each
start, resumption and end is also sent straight to the callers, by a way that involves no log and no API server.
"""

import operator
import os
import secrets
import socket
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import SimpleQueue

PROCESS = f"{socket.gethostname()}/{secrets.token_hex(4)}"
callers = socket.create_connection((os.environ["CALLERS_HOST"], int(os.environ["CALLERS_PORT"])))
callers.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
sick = threading.Event()
dooms = SimpleQueue[str]()


def send_receipt(event: str, job: str) -> None:
    callers.sendall(f"{event} {job} {PROCESS}\n".encode())


def die(cause: str) -> None:
    hoard = []
    while cause == "oom_killed":
        hoard.append(b"x" * 2**24)
    if cause == "probe_failed":
        sick.set()
    else:
        os._exit(0 if cause == "exited" else 1)


class Control(BaseHTTPRequestHandler):
    """`GET` is the liveness probe, and `POST /CAUSE/PROCESS` asks that process to die."""

    def do_GET(self) -> None:
        self._answer(500 if sick.is_set() else 200)

    def do_POST(self) -> None:
        _, cause, process = self.path.split("/", 2)
        self._answer(200 if process == PROCESS else 409)
        if process == PROCESS:
            dooms.put(cause)

    def log_message(self, *_: object) -> None:
        pass

    def _answer(self, status: int) -> None:
        self.send_response(status)
        self.send_header("x-process", PROCESS)
        self.end_headers()


def come_alive(call: Callable[..., object] = operator.call) -> None:
    """`call` chooses the thread on which it dies."""
    send_receipt("born", "-")
    control = ThreadingHTTPServer(("0.0.0.0", int(os.environ["CONTROL_PORT"])), Control)
    threading.Thread(target=control.serve_forever, daemon=True).start()
    threading.Thread(target=lambda: call(die, dooms.get()), daemon=True).start()

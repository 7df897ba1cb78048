"""What the two agents share: tools that wait to be let go, and a server that logs nothing."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOOLS = ("lookup_order", "send_email", "update_crm")
POD = {"pod": os.environ["HOSTNAME"]} if os.environ.get("NAME_THE_POD") else {}

in_the_tool = threading.Event()
may_send = threading.Event()


def lookup_order() -> str:
    """Finds the order."""
    return "found"


def send_email() -> str:
    """Writes to the customer."""
    in_the_tool.set()
    may_send.wait()
    return "sent"


def update_crm() -> str:
    """Notes that it is done."""
    return "noted"


def serve(start, go_on):
    """`/start/ID` answers once the run is inside send_email; `/release` and `/continue/ID` let runs through."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            _, action, run = f"{self.path}/".split("/")[:3]
            if action == "start":
                in_the_tool.clear()
                threading.Thread(target=start, args=[run], daemon=True).start()
                in_the_tool.wait()
            else:
                may_send.set()
                if action == "continue":
                    go_on(run)
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    ThreadingHTTPServer(("", 8000), Handler).serve_forever()

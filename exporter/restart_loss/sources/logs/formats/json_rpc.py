"""JSON-RPC, as A2A uses it: ids and errors are in the body, and every access line says 200."""

from restart_loss.sources.logs.formats.base import Format
from restart_loss.sources.logs.http.request import HttpRequest

_ENDPOINTS = ("/a2a", "/rpc", "/jsonrpc")
_AGENT_CARDS = ("/.well-known/agent-card.json", "/.well-known/agent.json")


class JsonRpc(Format):
    paths = (b"POST / ", b"/a2a", b"/rpc", b"/jsonrpc", b"/.well-known/agent")

    def answered(self, request: HttpRequest, path: str, at: float) -> None:
        if request.status != 200:
            return
        if path.endswith(_AGENT_CARDS):
            self.sink.add_trait(at, "json_rpc", "A2A")
        elif request.method == "POST" and (path == "/" or path.rstrip("/").endswith(_ENDPOINTS)):
            self.sink.add_trait(at, "json_rpc")

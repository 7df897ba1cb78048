"""Runs the metrics server and the API server on one background thread."""

import asyncio
import socket

import uvicorn
from fastapi import FastAPI

from restart_loss.config.address import host_and_port
from restart_loss.errors import UserError
from restart_loss.outputs.api.app import api_app
from restart_loss.outputs.metrics_app import metrics_app
from restart_loss.outputs.views.read_model import ReadModel
from restart_loss.pipeline.id_hashing import id_hasher
from restart_loss.service.runtime import Runtime
from restart_loss.sources.otlp.receiver import router as otlp_router
from restart_loss.supervisor import start_thread


class Web:
    """Binds its ports in the constructor, so that a port in use is reported before anything starts."""

    def __init__(self, runtime: Runtime, own_pod: tuple[str, str] | None = None) -> None:
        settings, pipeline = runtime.settings, runtime.pipeline
        read_model = ReadModel(
            pipeline.engine,
            pipeline.health,
            runtime.lock,
            id_hasher(settings),
            lambda: runtime.is_watching,
            pipeline.pod_index.annotations,
        )
        api = api_app(settings, read_model)
        api.include_router(otlp_router(runtime.emit, pipeline.pod_index, own_pod))
        metrics = metrics_app(pipeline.engine, pipeline.health, lambda: runtime.is_judging, runtime.ready.is_set)
        self._metrics_socket = _listen(settings.metrics_address, "--metrics-address")
        try:
            self._api_socket = _listen(settings.api_address, "--api-address")
        except UserError:
            self._metrics_socket.close()
            raise
        self._servers = [(_server(metrics), self._metrics_socket), (_server(api), self._api_socket)]

    @property
    def metrics_url(self) -> str:
        return _url(self._metrics_socket)

    @property
    def api_url(self) -> str:
        return _url(self._api_socket)

    def start(self) -> None:
        async def serve() -> None:
            await asyncio.gather(*(server.serve([listener]) for server, listener in self._servers))

        start_thread("web", lambda: asyncio.run(serve()))

    def stop(self) -> None:
        for server, _ in self._servers:
            server.should_exit = True


class _Server(uvicorn.Server):
    async def main_loop(self) -> None:
        """uvicorn's own loop wakes ten times a second, which would be half the cost of an idle sidecar."""
        while not await self.on_tick(0):
            await asyncio.sleep(1)


def _server(app: FastAPI) -> uvicorn.Server:
    # uvicorn would pick httptools, with which it puts no limit on a request's headers.
    return _Server(
        uvicorn.Config(
            app, http="h11", ws="none", lifespan="off", log_config=None, access_log=False, proxy_headers=False
        )
    )


def _listen(address: str, flag: str) -> socket.socket:
    host, port = host_and_port(address)
    try:
        if not host and socket.has_dualstack_ipv6():
            return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0].lower()
        raise UserError(f"cannot listen on {address} ({cause}): give {flag} another address") from None


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = "localhost" if host in ("::", "0.0.0.0") else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}"

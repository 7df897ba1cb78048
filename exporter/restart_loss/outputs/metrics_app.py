"""Serves /metrics and the health checks. It needs no token, so it never shows a run's id."""

from collections.abc import Callable
from itertools import chain

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from prometheus_client import ProcessCollector

from restart_loss.engine.engine import Engine
from restart_loss.engine.health import Health
from restart_loss.outputs.metrics import Metrics
from restart_loss.outputs.metrics_text import SERIES_AT_ONCE, text_in_parts


def metrics_app(engine: Engine, health: Health, is_live: Callable[[], bool], is_ready: Callable[[], bool]) -> FastAPI:
    own, process = Metrics(engine, health), ProcessCollector(registry=None)
    app = FastAPI(openapi_url=None, default_response_class=PlainTextResponse)

    @app.get("/")
    async def landing() -> str:
        return "restart-loss: /metrics, /healthz, /readyz\n"

    @app.get("/metrics")
    def metrics() -> Response:
        parts = text_in_parts(chain(own.in_parts(SERIES_AT_ONCE), process.collect()))
        # An error in the first part, which is all that most exporters have, is still answered with a 500.
        return StreamingResponse(chain([next(parts)], parts), media_type="text/plain; version=0.0.4; charset=utf-8")

    @app.get("/healthz")
    async def healthz() -> Response:
        return PlainTextResponse("ok\n") if is_live() else PlainTextResponse("judging has stalled\n", 503)

    @app.get("/readyz")
    async def readyz() -> Response:
        return PlainTextResponse("ok\n") if is_ready() else PlainTextResponse("the first list is not in\n", 503)

    return app

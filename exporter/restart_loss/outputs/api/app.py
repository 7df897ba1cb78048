"""Builds the application that the API address serves."""

import hmac
import ipaddress
from contextlib import AbstractContextManager
from typing import Annotated

from fastapi import Depends, FastAPI, Header, HTTPException

from restart_loss.config import Settings
from restart_loss.config.address import host_and_port
from restart_loss.docket.docket import Docket
from restart_loss.docket.health import Health
from restart_loss.errors import UserError
from restart_loss.outputs.shapes import Json, everything_json


def api_app(settings: Settings, docket: Docket, health: Health, lock: AbstractContextManager[object]) -> FastAPI:
    token = settings.api_token.get_secret_value() if settings.api_token else ""
    if not token and not _is_loopback(host_and_port(settings.api_address)[0]):
        raise UserError(f"the API shows run ids, so {settings.api_address} needs a token: set RESTART_LOSS_API_TOKEN")

    def admit(authorization: Annotated[str, Header()] = "") -> None:
        if token and not hmac.compare_digest(authorization.encode(), f"Bearer {token}".encode()):
            raise HTTPException(401)

    app = FastAPI(openapi_url=None, dependencies=[Depends(admit)])

    @app.get("/api/v1/deaths")
    def deaths() -> Json:
        with lock:
            return {"deaths": everything_json(docket)["deaths"]}

    @app.get("/api/v1/runs")
    def runs() -> Json:
        with lock:
            return {"runs": everything_json(docket)["runs"]}

    return app


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False

"""Middleware that checks the API token and the Host header, and adds security headers to every response."""

import asyncio
import base64
import hmac
import ipaddress
from contextlib import suppress
from hashlib import sha256

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from restart_loss.config import Settings
from restart_loss.config.address import host_and_port
from restart_loss.errors import UserError

HEALTH_PATHS = ("/healthz", "/readyz")
_DISCARD_SECONDS = 10.0
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_SIGN_IN_PAGE = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>restart-loss</title>
<h1>{title}</h1>
<p>Reload this page to sign in. Give any name, and the exporter's <code>api_token</code> as the password.</p>
</html>
"""


class Auth:
    def __init__(self, settings: Settings) -> None:
        # A Secret that was made from a file often ends in a newline, which no header can carry.
        token = settings.api_token.get_secret_value().strip() if settings.api_token else ""
        self._token = sha256(token.encode()).digest() if token else None
        self._on_loopback = _is_loopback(host_and_port(settings.api_address)[0])
        if not token and not self._on_loopback:
            raise UserError(
                f"the API shows run ids, so {settings.api_address} needs a token: set RESTART_LOSS_API_TOKEN"
            )

    def guard(self, app: ASGIApp) -> ASGIApp:
        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            async def send_with_headers(message: Message) -> None:
                if message["type"] == "http.response.start":
                    MutableHeaders(scope=message).update(_HEADERS)
                await send(message)

            is_open = scope["type"] == "lifespan" or scope["path"] in HEALTH_PATHS
            refusal = None if is_open else self._refusal(Headers(scope=scope))
            if refusal:
                await _discard_body(receive)
            await (refusal or app)(scope, receive, send_with_headers)

        return guarded

    def _refusal(self, headers: Headers) -> Response | None:
        # DNS rebinding: another site could point its own name at 127.0.0.1, and then read the responses.
        if self._on_loopback and not _is_loopback(_host_name(headers.get("host", ""))):
            return JSONResponse(
                {"detail": "On loopback, the Host header must be localhost or a loopback address."}, 403
            )
        # Comparing digests keeps even the token's length from showing in the response time.
        offered = sha256(_token_in(headers.get("authorization", ""))).digest()
        if self._token and not hmac.compare_digest(offered, self._token):
            return _unauthorized(headers)
        return None


async def _discard_body(receive: Receive) -> None:
    """Closing a socket with bytes unread resets it, so an OTLP sender would never read why it was refused."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_DISCARD_SECONDS):
            while (await receive()).get("more_body"):
                pass


def _unauthorized(headers: Headers) -> Response:
    refused = "authorization" in headers
    title = "The token was refused" if refused else "A token is needed"
    response: Response
    if "text/html" in headers.get("accept", ""):
        response = HTMLResponse(_SIGN_IN_PAGE.format(title=title), 401)
    else:
        response = JSONResponse({"detail": f"{title}. Send the API token as a bearer token, or as the password."}, 401)
    # A Basic challenge would hold the open page's request behind a login box, until it looked like an outage.
    if not (refused and "x-requested-with" in headers):
        response.headers.append("WWW-Authenticate", 'Basic realm="restart-loss", charset="UTF-8"')
    response.headers.append("WWW-Authenticate", 'Bearer realm="restart-loss"')
    return response


def _token_in(authorization: str) -> bytes:
    scheme, _, credentials = authorization.encode("latin-1").partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip()
    try:
        return base64.b64decode(credentials).partition(b":")[2].strip() if scheme.lower() == b"basic" else b""
    except ValueError:
        return b""


def _host_name(host: str) -> str:
    """Drops the port, which can be any number behind a port-forward."""
    name, colon, port = host.rpartition(":")
    return (name if colon and port.isdigit() else host).removeprefix("[").removesuffix("]")


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False

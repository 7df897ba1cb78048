"""The commands' client for the exporter's API. It imports little, as it often runs within a sidecar's memory limit."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit
from urllib.request import Request

from restart_loss.cli.port_forward import PortForward
from restart_loss.errors import UserError
from restart_loss.outputs.http_client import NETWORK_ERRORS, cause_of, opener_for

ANSWER_SECONDS = 15.0
MAX_ANSWER_BYTES = 64 * 2**20
_UNREACHABLE_FIX = "say where it is with --forward or --url, or run this command in its container"


class ExporterUnreachableError(UserError):
    """The exporter did not answer, or failed. A retry may succeed."""


class NotFoundError(UserError):
    """The exporter answered 404."""


class Client:
    def __init__(self, url: str, token: str, forward: PortForward | None) -> None:
        self._url = url
        self._forward = forward
        self._headers = {"Authorization": f"Bearer {token}".encode().decode("latin-1")} if token else {}

    def get(self, path: str, field: str, /, **parameters: object) -> Any:
        """Gives the decoded JSON. A response without the key `field` is taken to come from some other server."""
        given = {name: value for name, value in parameters.items() if value not in (None, "")}
        url, status, body = self._url, 0, b""
        try:
            url = self._forward.url() if self._forward else url
            query = urlencode(given, doseq=True, errors="replace")
            request = Request(f"{url}/api/v1/{path}?{query}", headers=self._headers)
            with opener_for(url).open(request, timeout=ANSWER_SECONDS) as response:
                status, body = response.status, response.read(MAX_ANSWER_BYTES)
                if response.length:
                    raise ConnectionResetError
        except NETWORK_ERRORS as error:
            if self._forward:
                raise ExporterUnreachableError(self._forward.reset()) from None
            raise ExporterUnreachableError(
                f"no exporter answers at {url} ({cause_of(error)}): {_UNREACHABLE_FIX}"
            ) from None
        return _decoded(url, status, body, field)

    def as_watched(self, workloads: dict[str, str], possible_namespace: str) -> dict[str, str]:
        """Takes the filter's kind for that namespace, if only then does it match a workload."""
        if not possible_namespace or self.get("workloads", "sources_down", **workloads)["workloads"]:
            return workloads
        other = workloads | {"namespace": possible_namespace, "workload_kind": ""}
        return other if self.get("workloads", "sources_down", **other)["workloads"] else workloads

    def every(self, name: str, **parameters: object) -> Iterator[Any]:
        """The items of all pages. It fetches a page when the last one has been used."""
        cursor = None
        while True:
            page = self.get(name, name, **parameters, cursor=cursor)
            yield from page.pop(name)
            if not (cursor := page["next"]):
                return


@contextmanager
def connected(url: str | None, forward: str | None, namespace: str | None, config: Path | None) -> Iterator[Client]:
    if url and forward:
        raise UserError("give either --url or --forward, not both")
    address, token = _own_settings(config)
    if not token.isprintable():
        raise UserError("RESTART_LOSS_API_TOKEN must be one line")
    host, _, port = address.rpartition(":")
    url = _checked_url(url or f"{'127.0.0.1' if host in ('', '0.0.0.0', '[::]') else host}:{port}")
    forwarding = PortForward(forward, namespace, port) if forward else None
    try:
        yield Client(url, token, forwarding)
    finally:
        if forwarding:
            forwarding.close()


def _own_settings(config: Path | None) -> tuple[str, str]:
    """The API's address and token. In the exporter's container these are the exporter's own."""
    if config or os.environ.get("RESTART_LOSS_CONFIG"):
        from restart_loss.config.load import load_settings

        try:
            settings = load_settings(config)
            return settings.api_address, settings.api_token.get_secret_value().strip() if settings.api_token else ""
        except UserError:
            if config:  # A sidecar runs on in spite of its own bad settings, and should still be asked.
                raise
    address = os.environ.get("RESTART_LOSS_API_ADDRESS") or "127.0.0.1:10098"
    return address, os.environ.get("RESTART_LOSS_API_TOKEN", "").strip()


def _checked_url(url: str) -> str:
    whole = (url if "://" in url else f"http://{url}").rstrip("/")
    try:
        parts = urlsplit(whole)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and parts.username is None
        usable = usable and whole.isascii() and whole.isprintable() and not any(c in whole for c in " ?#")
        (parts.hostname or "").encode("idna")
    except ValueError:
        usable = False
    if not usable:
        raise UserError("write --url as http://HOST:PORT; the token goes in RESTART_LOSS_API_TOKEN")
    return whole


def _decoded(url: str, status: int, body: bytes, field: str) -> Any:
    if status == 401:
        raise UserError(f"the exporter at {url} wants its token: set RESTART_LOSS_API_TOKEN to it")
    if status >= 500:
        raise ExporterUnreachableError(f"{url} answered {status}: see the exporter's log")
    try:
        answer = json.loads(body)
    except ValueError:
        answer = None
    if not isinstance(answer, dict) or answer.get(field if status == 200 else "detail") in (None, "Not Found"):
        raise UserError(f"{url} is not the API address of restart-loss, which is port 10098 by default")
    if status != 200:
        raise (NotFoundError if status == 404 else UserError)(str(answer["detail"]))
    return answer

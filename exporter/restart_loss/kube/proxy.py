"""Chooses the proxy to the API server, from the kubeconfig or the environment."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from urllib3.util import Url, parse_url

from restart_loss.errors import UserError


def proxy_to(server: Url, address: str | None) -> Url | None:
    """`address` is the kubeconfig's `proxy-url`, which wins."""
    if not address and server.host not in ("localhost", "127.0.0.1", "[::1]"):
        proxies = getproxies_environment()
        if not any(_exempts(entry.strip(), server) for entry in proxies.get("no", "").split(",")):
            address = proxies.get(server.scheme or "")
    if not address:
        return None
    proxy = parse_url(address if "://" in address else f"http://{address}")
    if proxy.scheme != "http":
        raise UserError(f"A {proxy.scheme} proxy to the cluster is not supported: use an http:// one, or set NO_PROXY.")
    return proxy


def _exempts(entry: str, server: Url) -> bool:
    """The standard library knows names in NO_PROXY, and not networks."""
    with suppress(ValueError):
        return ip_address((server.host or "").strip("[]")) in ip_network(entry, strict=False)
    return bool(proxy_bypass_environment(server.netloc or "", {"no": entry}))

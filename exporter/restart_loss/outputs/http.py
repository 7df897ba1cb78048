"""Outgoing requests that carry a secret."""

import urllib.request
from http.client import HTTPException
from urllib.error import URLError
from urllib.parse import urlsplit

NETWORK_ERRORS = (OSError, HTTPException)


def opener_for(url: str) -> urllib.request.OpenerDirector:
    """Follows no redirect, raises for no status, and uses the environment's proxy except on loopback."""
    opener = urllib.request.OpenerDirector()
    if urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1"):
        opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.HTTPSHandler() if url.startswith("https:") else urllib.request.HTTPHandler())
    opener.addheaders = [("User-Agent", "restart-loss")]
    return opener


def cause_of(error: BaseException) -> str:
    """In a few words, none of them from the URL or the answer."""
    inner = error.reason if isinstance(error, URLError) else error
    if isinstance(inner, TimeoutError):
        return "no answer in time"
    told = getattr(inner, "verify_message", None) or getattr(inner, "strerror", None)
    return str(told).lower() if told else "the connection broke, or the answer was not HTTP"

"""Access lines in plain text."""

import re

from restart_loss.sources.logs.http import access_dialects, access_haproxy
from restart_loss.sources.logs.http.request import UNNAMED, HttpRequest
from restart_loss.sources.logs.parsing.text import MAX_PREFIX, is_logger_prefix

# uvicorn, gunicorn, Flask, Django, morgan, nginx and the proxies. Only the first quote counts: later ones hold headers.
_QUOTED = re.compile(r'([^"]{0,300}+)"([A-Z]{3,7}+) ([^ "]++) HTTP/[\d.]++" (\d{3})\b')
# morgan's dev, tiny and short formats, and the LangGraph server.
_BARE = re.compile(r"(?<![^ ])(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) (/[^ ]*+) (?:HTTP/[\d.]++ )?(\d{3})(?![^ ])")
_GIN = re.compile(r'\[GIN\] [^|]{0,40}+\| *+(\d{3}) *+\|[^|]{0,40}+\|[^|]{0,60}+\| *+([A-Z]{3,7}) ++"?([^ "]++)')
_MAX_BARE_END = 8192

_HEADER = r'"(?:[^"\\]++|\\.)*+"'
_COMBINED = rf" [\d-]++ {_HEADER} {_HEADER}"
_LISTED = r"(?:[^ ,]++(?:, | : ))*+([^ ,]++)"  # After retries, the last one answered.
_INGRESS_NGINX = re.compile(
    rf"{_COMBINED} \d++ [\d.]++ \[([^\]]*+)\](?: \[([^\] ]*+)\](?= ))? {_LISTED} {_LISTED} {_LISTED} {_LISTED}"
)
_TRAEFIK = re.compile(rf'{_COMBINED} \d++ {_HEADER} "([^"]*+)" \d++ms')
_KONG = re.compile(rf"{_COMBINED} kong_request_id: ")
# nginx, with $upstream_addr added to the format under a name.
_NAMED_UPSTREAM = re.compile(
    rf'{_COMBINED}(?:{_HEADER}|[^"])*? (?:upstream(?:_addr)?|ua)(?:=|: ?)"?(?:[^ ,"]++, )*+([^ ,"]*+)'
)
_ENVOY_TIME = re.compile(r"(?:\w{1,20}+ )?\[(\d{4}-\d\d-\d\dT[\d:.]++Z)\] ")  # Emissary puts ACCESS in front.
_ENVOY_FLAGS = re.compile(r" (-|[A-Z][A-Za-z,]*+) ([^ ]++) ")


def request_in(text: str) -> HttpRequest | None:
    if request := quoted_request(text):
        return request
    if " HTTP/" in text and (request := access_haproxy.request_in(text)):
        return request
    if found := _GIN.match(text):
        return HttpRequest(found[2], found[3], int(found[1]))
    if (found := _BARE.search(text, 0, _MAX_BARE_END)) and is_logger_prefix(text[: found.start()]):
        return HttpRequest(found[1], found[2], int(found[3]))
    return access_dialects.request_in(text)


def quoted_request(text: str) -> HttpRequest | None:
    found = _QUOTED.match(text)
    if found is None:
        return None
    prefix, method, target, status = found.groups()
    if not is_a_servers_prefix(prefix):
        return None
    request = HttpRequest(method, target, int(status))
    if prefix.endswith("] "):
        _read_proxy_fields(request, prefix, text[found.end() :])
    return request


def is_a_servers_prefix(prefix: str) -> bool:
    """Takes what precedes a quoted request. urllib3 logs the calls that it makes too, behind the server's URL."""
    if "/" not in prefix and "'" not in prefix:
        return len(prefix) <= MAX_PREFIX
    if "://" in prefix or len(prefix) > MAX_PREFIX:
        return False
    return not (" /" in prefix or "=/" in prefix or "'" in prefix) or is_logger_prefix(prefix)


def _read_proxy_fields(request: HttpRequest, prefix: str, rest: str) -> None:
    if rest.endswith('"') and rest.count('"') <= 6 and ': "' not in rest and '="' not in rest and prefix[0] != "[":
        request.common_format = True
    elif (began := _ENVOY_TIME.fullmatch(prefix)) and rest.count('"') >= 10 and (flags := _ENVOY_FLAGS.match(rest)):
        before, _, after = rest.rpartition('"')
        own = "NR" in flags[1].split(",") or not (flags[2].isdigit() or flags[2] in ("via_upstream", "-"))
        request.upstream = "" if own else before.rpartition('"')[2].removeprefix("-")
        request.outbound = after.startswith((" outbound|", " PassthroughCluster"))
        request.began = began[1]
    elif found := _INGRESS_NGINX.match(rest):
        request.upstream = found[3] if found[6] == str(request.status) else ""
        request.backend = found[2] or found[1]  # The second is the canary, when that was chosen.
    elif _KONG.match(rest):
        request.upstream = UNNAMED
    elif found := _TRAEFIK.match(rest) or _NAMED_UPSTREAM.match(rest):
        request.upstream = found[1].removeprefix("-")
    else:
        request.common_format = True

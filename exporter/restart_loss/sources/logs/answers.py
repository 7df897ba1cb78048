"""What the answer to a request says about a run."""

from restart_loss.sources.logs.request import Request
from restart_loss.sources.logs.routes import Routes, Target, path_of
from restart_loss.sources.logs.stream import Stream

_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"})
_POLLS_THAT_SHOW_A_VIEW = 2


def read_answer(stream: Stream, routes: Routes, target: Target, request: Request, at: float) -> None:
    method, status, run = request.method, request.status, target.run
    if method not in _METHODS:
        return
    if target.collection and method == "POST" and 200 <= status <= 202:
        _read_creation(stream, routes, request, at)
    if not run:
        return
    if target.word and status != 201 and (stream.workload.namespace, run) not in stream.shared.word_ids:
        return
    source, worker = stream.request_source, request.worker
    if 200 <= status < 300 or status == 304 or status == 409:
        if target.below:
            stream.see(at, run, "alive", source, worker)
            if method == "GET" and not target.shows_status:
                _count_poll(stream, target)
        elif method == "GET" or method == "HEAD" or method == "PATCH" or status >= 300:
            stream.see(at, run, "alive", source, worker)
        elif method == "DELETE":
            stream.see(at, run, "ended", source, worker)
        elif method == "POST" or status in (201, 202):  # A PUT answered 200 may have made the run or changed it.
            stream.see(at, run, "started", source, worker)
    elif (status == 404 or status == 410) and (not target.below or (method == "GET" and _is_view(stream, target))):
        if status == 404:
            stream.shows("answers_404")
        # A server that has both answers says 410 only of a run that it remembers removing.
        removed = status == 410 and stream.has("answers_404")
        stream.see(at, run, "ended" if removed else "not_found", source, worker)


def _read_creation(stream: Stream, routes: Routes, request: Request, at: float) -> None:
    location = path_of(request.location)
    if location and "/" not in location:
        location = f"{path_of(request.target)}/{location}"
    made = routes.target(location).run if location else ""
    if made and made != routes.target(path_of(request.target)).run:
        stream.see(at, made, "started", stream.request_source, request.worker)
    elif not stream.subject.names_runs:
        stream.see_nameless(at, "accepted", stream.request_source, request.worker)


def _count_poll(stream: Stream, target: Target) -> None:
    polled, key = stream.shared.polled_parts, hash((stream.workload, target))
    polled.put(key, polled.get(key, 0) + 1)


def _is_view(stream: Stream, target: Target) -> bool:
    """Whether this part exists whenever its run does. A result may be not ready yet, or served only once."""
    polls = stream.shared.polled_parts.get(hash((stream.workload, target)), 0)
    return target.shows_status or polls >= _POLLS_THAT_SHOW_A_VIEW

"""Compiles and caches each pod's routes, patterns and formats, from the settings and the pod's annotations."""

import logging
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from restart_loss.config.logs import LogSettings
from restart_loss.errors import UserError
from restart_loss.sources.bounded_dict import BoundedDict
from restart_loss.sources.logs.formats.declared.catalogue import users_format, with_shipped
from restart_loss.sources.logs.formats.declared.line_format import LineFormat
from restart_loss.sources.logs.http.repeated_polls import RepeatedPolls
from restart_loss.sources.logs.http.routes import Route, Routes
from restart_loss.sources.logs.parsing.match_counts import MatchCounts
from restart_loss.sources.logs.parsing.user_patterns import Pattern, Patterns
from restart_loss.sources.pod_index import Pod
from restart_loss.sources.reader import Drop

log = logging.getLogger(__name__)

ROUTES_ANNOTATION = "restart-loss/routes"
PATTERNS_ANNOTATION = "restart-loss/patterns"
MAX_RULES = 50
MAX_TARGETS = 8192
MAX_ANNOTATION_LENGTH = 16_384

T = TypeVar("T")


class Rules:
    def __init__(self, routes: Sequence[Route], patterns: Sequence[Pattern], formats: Sequence[LineFormat]) -> None:
        self.formats = formats
        self.routes = Routes(routes)
        self.target = lru_cache(maxsize=MAX_TARGETS)(self.routes.target)  # A run is polled many times.
        self.polls = RepeatedPolls()
        self.paths = frozenset(f"/{word}".encode() for word in self.routes.words)  # A path with a run has one.
        self.patterns = Patterns(patterns) if patterns else None


class RuleCache:
    def __init__(self, settings: LogSettings, drop: Drop, matches: MatchCounts) -> None:
        self._drop = drop
        self._matches = matches
        own_formats = self._accepted(users_format, "format", settings.formats, "the settings")
        for each in own_formats:
            matches.add("format", each.name, 0)
        self._formats = with_shipped(own_formats)
        self._routes = self._accepted(Route, "route", settings.routes, "the settings")
        self._patterns = self._accepted(Pattern, "pattern", settings.patterns, "the settings")
        self._plain = self._rules(self._routes, self._patterns)
        self._annotated: BoundedDict[tuple[str, str], Rules] = BoundedDict(500)

    def for_pod(self, pod: Pod) -> Rules:
        routes, patterns = key = (
            pod.annotations.get(ROUTES_ANNOTATION, ""),
            pod.annotations.get(PATTERNS_ANNOTATION, ""),
        )
        if not routes and not patterns:
            return self._plain
        if key not in self._annotated:
            where = f"the annotations of {pod.workload}"
            templates = re.findall(r"""[^\s,"'\[\]]+""", routes)  # A JSON or YAML list is read as well.
            own_routes = self._accepted(Route, "route", [each for each in templates if each != "-"], where)
            own_patterns = self._accepted(Pattern, "pattern", self._listed(patterns, where), where)
            self._annotated.put(key, self._rules(own_routes + self._routes, own_patterns + self._patterns))
        return self._annotated[key]

    def _rules(self, routes: Sequence[Route], patterns: Sequence[Pattern]) -> Rules:
        for pattern in patterns:
            self._matches.add("pattern", pattern.name, 0)
        return Rules(routes, patterns, self._formats)

    def _listed(self, annotation: str, where: str) -> list[object]:
        if not annotation.strip():
            return []
        import yaml

        try:
            listed = yaml.load(annotation, yaml.BaseLoader) if len(annotation) <= MAX_ANNOTATION_LENGTH else None
        except (yaml.YAMLError, RecursionError):
            listed = None
        if isinstance(listed, list | dict):
            return listed if isinstance(listed, list) else [listed]
        problem = f"it must be a YAML or JSON list of at most {MAX_ANNOTATION_LENGTH} characters"
        self._refuse("pattern", PATTERNS_ANNOTATION, where, problem)
        return []

    def _accepted(self, build: Callable[[Any], T], what: str, written: Sequence[object], where: str) -> list[T]:
        accepted = []
        for number, each in enumerate(written[: MAX_RULES + 1], 1):
            try:
                if number > MAX_RULES:
                    raise UserError(f"only the first {MAX_RULES} are read")
                accepted.append(build(each))
            except UserError as problem:
                name = each.get("name") if isinstance(each, dict) else each
                self._refuse(what, name if isinstance(name, str) else f"number {number}", where, str(problem))
        return accepted

    def _refuse(self, what: str, name: str, where: str, problem: str) -> None:
        log.warning("The %s %r in %s is ignored: %s.", what, name[:100], where, problem)
        self._drop(f"bad_{what}", 1)

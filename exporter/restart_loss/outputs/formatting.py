"""Formats times, counts and causes, and escapes control characters, for all text outputs."""

from datetime import UTC, datetime

from restart_loss.evidence import Cause

LAST_TIME = 253_402_300_799  # The end of the year 9999.

CAUSES: dict[Cause, str] = {
    "rollout": "deploy",
    "scale_down": "scale-down",
    "drain": "node drain",
    "evicted": "eviction",
    "preempted": "preemption",
    "node_lost": "node failure",
    "oom_killed": "out-of-memory kill",
    "probe_failed": "restart for a failed probe",
    "crash": "crash",
    "exited": "exit of its process",
    "deleted": "deletion of its pod",
    "unknown": "restart",
}


def utc(epoch: float) -> datetime:
    return datetime.fromtimestamp(min(max(epoch, 0), LAST_TIME), UTC)


def clock_time(epoch: float) -> str:
    return utc(epoch).strftime("%Y-%m-%d %H:%M:%S UTC")


def iso_time(epoch: float) -> str:
    return utc(epoch).strftime("%Y-%m-%dT%H:%M:%SZ")


def occasion(cause: Cause, at: float, now: float) -> str:
    """As in "the 14:21 UTC deploy"."""
    return f"the {utc(at):%H:%M} UTC {CAUSES[cause]}{_unless_today(at, now)}"


def short_time(at: float, now: float) -> str:
    return f"{utc(at):%H:%M} UTC{_unless_today(at, now)}"


def _unless_today(at: float, now: float) -> str:
    return "" if utc(at).date() == utc(now).date() else f" on {utc(at):%Y-%m-%d}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def plain(text: object) -> str:
    """Escapes unprintable characters, so that users' text cannot control a terminal."""
    whole = str(text)
    if whole.isprintable():
        return whole
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in whole)


def run_time(seconds: float) -> str:
    return f"{max(seconds, 1):.0f} s"

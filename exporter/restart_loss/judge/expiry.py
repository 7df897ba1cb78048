"""Learns how soon a workload drops ids without a word, from those that their own process ceased to find."""

from math import inf

from restart_loss.judge.case import Case

SHORTEST_BELIEVED = 60.0  # A result that is served only once would otherwise make every pause between polls an expiry.


def shortest_life(case: Case) -> float:
    """Infinite where no id has been seen to expire."""
    shortest = inf
    for run in case.missed - case.strangers:
        sightings = case.runs[run]
        first, last = sightings[0], sightings[-1]
        only_answers = all(
            seen.process == first.process and seen.kind in ("started", "alive") for seen in sightings[:-1]
        )
        gone_for_good = last.kind == "not_found" and all(seen.last < last.at for seen in sightings[:-1])
        no_worker_died = not any(death.at <= last.at for death in case.deaths_in.get(first.process, ()) if death.worker)
        if only_answers and gone_for_good and no_worker_died and last.process == first.process:
            shortest = min(shortest, last.at - first.at)
    return max(shortest, SHORTEST_BELIEVED)

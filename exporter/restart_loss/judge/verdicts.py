"""Turns findings into verdicts: one for each tree of runs and death."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf

from restart_loss.evidence import NO_PARTICULARS, Death, Verdict
from restart_loss.judge import effects
from restart_loss.judge.history import OPENINGS
from restart_loss.judge.inquiry import LONGEST_RESTART_WINDOW, Inquiry
from restart_loss.judge.nameless import Nameless
from restart_loss.judge.outcomes import CONFIRMED, ORPHAN, PENDING, RESTARTED, Finding, finding_for
from restart_loss.judge.stakes import Stake, stakes_of

GRAVEST_FIRST = ("lost", "stranded", "redone", "pending", "resumed")
Judged = tuple[Stake, Finding]


def verdicts_on_tree(inquiry: Inquiry, nameless: Nameless, root: str) -> list[Verdict]:
    if root in inquiry.case.strangers:
        death = nameless.orphans.get(root)
        if death is None:
            return []
        return [_on_orphan(inquiry, root, death, ORPHAN if nameless.has_waited_for_orphans(death) else PENDING)]
    by_death: defaultdict[str, list[Judged]] = defaultdict(list)
    for run in inquiry.case.tree(root):
        for stake, finding in _findings(inquiry, nameless, run):
            if finding:
                by_death[stake.death.id].append((stake, finding))
    verdicts = [_on_tree(inquiry, root, judged) for judged in by_death.values()]
    # A rollout that takes the root's pod and then a child's has still lost one tree.
    root_lost_at = [v.died_at for v in verdicts if v.run == root and v.outcome == "lost"]
    return [
        verdict
        for verdict in verdicts
        if verdict.run == root or all(abs(verdict.died_at - at) > LONGEST_RESTART_WINDOW for at in root_lost_at)
    ]


def _findings(inquiry: Inquiry, nameless: Nameless, run: str) -> Iterator[tuple[Stake, Finding | None]]:
    gone_at = gone_until = -inf
    for stake in stakes_of(inquiry, run):
        # A successor can die first, while the process that it took over from is slow to exit or its exit is estimated.
        handed_over = stake.nature == "work" and any(s.kind in OPENINGS and s.at < gone_at for s in stake.later)
        if stake.death.at < gone_until and not handed_over:
            continue  # An earlier death took it, and nothing had picked it up.
        finding = finding_for(inquiry, nameless, stake)
        if finding and not handed_over:
            gone_at, gone_until = stake.death.at, min((seen.at for seen in stake.later), default=inf) - 1
        yield stake, finding


def _on_tree(inquiry: Inquiry, root: str, judged: list[Judged]) -> Verdict:
    stake, finding = judged[0]
    gravest = min((f for _, f in judged), key=lambda f: (GRAVEST_FIRST.index(f.outcome), f.certainty or ""))
    # A root that goes on makes new children, and leaves the old ones open for ever.
    root_decides = stake.run == root and stake.nature == "work"
    if not root_decides or (gravest is CONFIRMED and finding.outcome in ("pending", "lost")):
        finding = gravest
    below = inquiry.case.tree(stake.run)[1:] if stake.run in inquiry.case.children else []
    others = [other.run for other, _ in judged[1:]]
    replay, tools = effects.replay_safety(inquiry, stake, list(dict.fromkeys(below + others)))
    start = stake.standing.start.about if stake.standing.start else NO_PARTICULARS
    from_checkpoint = finding is not RESTARTED and finding.outcome != "lost"
    return Verdict(
        workload=stake.death.workload,
        at=inquiry.now,
        revised_at=inquiry.now,
        run=stake.run,
        root=root,
        death=stake.death.id,
        died_at=stake.death.at,
        cause=stake.death.cause,
        outcome=finding.outcome,
        certainty=finding.certainty,
        reason=finding.reason,
        replay=replay,
        tools=tools,
        repeated_tools=effects.repeated_tools(stake) if finding.outcome == "redone" else (),
        children=tuple(others),
        rests_on_timing=stake.rests_on_timing,
        input=start.input,
        workflow=start.workflow,
        work_lost=effects.work_lost(stake, from_checkpoint=from_checkpoint),
    )


def _on_orphan(inquiry: Inquiry, run: str, death: Death, finding: Finding) -> Verdict:
    return Verdict(
        workload=death.workload,
        at=inquiry.now,
        revised_at=inquiry.now,
        run=run,
        root=run,
        death=death.id,
        died_at=death.at,
        cause=death.cause,
        outcome=finding.outcome,
        certainty=finding.certainty,
        reason=finding.reason,
        rests_on_timing=True,
    )

"""Advises a caller what to do about a run. It says to resubmit only when the loss and the safety are both proven."""

from collections.abc import Sequence
from typing import NamedTuple

from restart_loss.engine.engine import Engine
from restart_loss.engine.workload_state import WorkloadState
from restart_loss.evidence import RunEvent, Suspicion, Verdict, Workload
from restart_loss.judge.context import JudgeContext
from restart_loss.judge.policy import SKEW, SLACK
from restart_loss.judge.run_state import SAME_MOMENT, kind_of, signs_of_life, state_after
from restart_loss.judge.shutdown_ends import is_unfinished_end
from restart_loss.outputs.formatting import count, occasion, short_time
from restart_loss.outputs.models import Action, AdviceModel, State
from restart_loss.outputs.views.run_status import death_of, events_as_judged, state_of, suspicion_on, verdict_on

_USUAL_LABELS: dict[Action, str] = {"resubmit": "Safe", "none": "Not needed", "wait": "No, wait", "ask": "Check first"}
_ASK_LATER = "The verdict can take several minutes, so ask again later."
_REPLAY_LABELS = {"unsafe": "Not safe", "unknown": "Unknown"}


class Advice(NamedTuple):
    action: Action
    message: str
    label: str = ""  # Where the action's usual one says too little.

    def after(self, sentence: str) -> "Advice":
        return self._replace(message=f"{sentence} {self.message}")

    def json(self, kept_input: str | None = None) -> AdviceModel:
        return {
            "action": self.action,
            "label": self.label or _USUAL_LABELS[self.action],
            "message": self.message,
            "input_kept": kept_input is not None,
            "input": kept_input,
        }


_BY_STATE: dict[State, Advice] = {
    "finished": Advice("none", "It has finished. Do not run it again."),
    "ended": Advice("none", "It was deleted, or it expired."),
    "cancelled": Advice("none", "It was cancelled."),
    "failed": Advice("ask", "It failed."),
    "abandoned": Advice("ask", "Its framework gave up on it before it finished."),
    "queued": Advice("wait", "It is queued, and is not known to be running. Do not run it again."),
    "unknown": Advice("ask", "No run with this id is known. It never existed, or its evidence has expired."),
    "paused": Advice("wait", "It is paused. Do not run it again."),
}
_ANSWERED_FOR = Advice("wait", "A live process knows its id, so it is running or finished. Do not run it again.")
_ONLY_ANSWERED_FOR = Advice(
    "wait", "Another process knows its id, but may not be working on it. Check that it finishes."
)


class Adviser:
    """Gives the one advice that every view shows. Hold the engine's lock for each call, and use it for one answer."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._contexts: dict[WorkloadState, JudgeContext] = {}

    def workload_state(self, workload: Workload) -> WorkloadState:
        return self._engine.state_of_workload(workload) or WorkloadState(workload)

    def events_of(self, state: WorkloadState, run: str) -> Sequence[RunEvent]:
        if state not in self._contexts:
            self._contexts[state] = JudgeContext(state.index, self._engine.policy, self._engine.now)
        return events_as_judged(state, self._contexts[state], run)

    def on_run(self, state: WorkloadState, run: str, *, ambiguous: bool = False) -> AdviceModel:
        """`ambiguous` says that another workload has a run of this id, which the caller may mean."""
        events, verdict = self.events_of(state, run), verdict_on(state, run)
        advice = _RunAdvice(state, run, events, self._engine.now).given(verdict, suspicion_on(state, run))
        starts = (event.about.input for event in reversed(events) if event.about.input)
        kept = next(starts, verdict.input if verdict and verdict.run == run else None)
        if advice.action == "resubmit" and ambiguous:
            advice = Advice("ask", "Several workloads have a run with this id: name the workload.")
        elif advice.action == "resubmit" and not kept:
            advice = Advice("resubmit", f"{advice.message} Its input was not kept, so its caller has to send it again.")
        return advice.json(kept)

    def beside(self, judged: Verdict | Suspicion) -> AdviceModel:
        """Only the loss itself says to resubmit, so that a list or a backlog of messages cannot say it twice."""
        state = self.workload_state(judged.workload)
        if isinstance(judged, Suspicion) and not judged.run:
            return _on_unnamed_runs(state, judged, self._engine.now).json()
        advice = self.on_run(state, judged.run)
        if advice["action"] == "resubmit" and verdict_on(state, judged.run) is not judged:
            return Advice("wait", "This run has a later verdict: follow that one.", "See its later verdict").json(
                advice["input"]
            )
        return advice


class _RunAdvice(NamedTuple):
    state: WorkloadState
    run: str
    events: Sequence[RunEvent]
    now: float

    def given(self, verdict: Verdict | None, suspicion: Suspicion | None) -> Advice:
        if verdict and verdict.outcome == "pending":
            advice = self._on_pending(verdict)
            return advice.after(f"Harm is suspected. {suspicion.reason}") if suspicion else advice
        if suspicion:
            return self._on_suspicion(suspicion, survived=bool(verdict and verdict.outcome == "survived"))
        if verdict is None:
            return self._from_events()
        if verdict.outcome == "delayed":
            return self._on_delayed(verdict)
        return self._on_harm(verdict) if verdict.outcome in ("lost", "stranded") else self._on_going_on(verdict)

    def _on_pending(self, verdict: Verdict) -> Advice:
        when = occasion(verdict.cause, verdict.died_at, self.now)
        if again := self._submitted_again(f"Interrupted by {when}" if verdict.death else "Left open"):
            return again
        if not verdict.death:
            return Advice("wait", f"{verdict.reason} {_ASK_LATER}", "Not yet")
        if state_of(self.events) == "finished":
            return Advice(
                "wait", f"It finished, but it is too early to say whether its result outlived {when}.", "Not yet"
            )
        return Advice(
            "wait",
            f"Interrupted by {when}; it is too early to say whether it will resume. {_ASK_LATER}",
            "Not yet",
        )

    def _on_delayed(self, verdict: Verdict) -> Advice:
        harm = f"Delayed by {occasion(verdict.cause, verdict.died_at, self.now)}"
        if again := self._submitted_again(harm):
            twice = f"{again.message} Its broker will deliver it too, so the work may be done twice."
            return again._replace(action="ask", message=twice)
        due = f", at about {short_time(verdict.due_at, self.now)}" if verdict.due_at else ""
        return Advice(
            "wait", f"{harm}: its broker will deliver it again{due}. Do not run it again.", "No, it will come back"
        )

    def _on_suspicion(self, suspicion: Suspicion, *, survived: bool) -> Advice:
        harm = f"Probably harmed by {_occasion_of(self.state, suspicion, self.now)}"
        # A run that survived is polled after the death, and that is the very ground for the suspicion.
        overtaken = self._submitted_again(harm) or (None if survived else self._started_again(harm, suspicion.died_at))
        return overtaken or Advice("ask", f"{harm}. {suspicion.reason} Check it before you run it again.")

    def _on_going_on(self, verdict: Verdict) -> Advice:
        since, when = self._from_events(), occasion(verdict.cause, verdict.died_at, self.now)
        if verdict.outcome == "survived":
            return (_ONLY_ANSWERED_FOR if since is _ANSWERED_FOR else since).after(f"Its id survived {when}.")
        repeated = f", repeating {', '.join(verdict.repeated_tools)}" if verdict.repeated_tools else ""
        after = f"after {when}" if verdict.death else "since watching began"
        how = "Delivered again by its broker" if verdict.redelivered else verdict.outcome.capitalize()
        return since.after(f"{how} {after}{repeated}.")

    def _on_harm(self, verdict: Verdict) -> Advice:
        state, when = state_of(self.events), occasion(verdict.cause, verdict.died_at, self.now)
        if verdict.outcome == "stranded":
            harm = f"Stranded by {when}" if verdict.death else "Stranded before watching began"
        elif verdict.result_lost and state == "finished":
            harm = f"It finished, but its result was lost in {when}"
        else:
            harm = f"Lost in {when}"
        if overtaken := self._submitted_again(harm) or self._started_again(harm, verdict.died_at):
            return overtaken
        if state == "finished" and (verdict.run != self.run or verdict.outcome == "stranded"):
            return self._from_events()
        if verdict.run != self.run or verdict.root != self.run:
            return Advice(
                "ask",
                f"{harm} as a part of {verdict.root if verdict.root != self.run else verdict.run}.",
                "Part of another run",
            )
        if state == "finished" and not verdict.result_lost:
            return Advice("ask", f"{harm}, though it has logged its end: check its result before you run it again.")
        if state == "cancelled":
            return Advice("ask", f"{harm}, and cancelled since: it may no longer be wanted.")
        if len(self.events) < len(self.state.index.runs.get(self.run, ())):
            harm += ", when the shutdown cut it short"
        label = _REPLAY_LABELS.get(verdict.replay, "")
        if verdict.outcome == "stranded" and verdict.overdue_at:
            due = short_time(verdict.due_at or verdict.overdue_at, self.now)
            message = f"{harm}: its broker should have delivered it again by {due}, and still may."
            return Advice(
                "ask", f"{message} Check the queue and its workers before you run it again.", "Check the queue"
            )
        if verdict.outcome == "stranded" and verdict.has_checkpoint:
            return _on_resuming(verdict).after(f"{harm}: it has a durable checkpoint that nothing picked up.")
        if verdict.outcome == "stranded":
            return Advice("ask", f"{harm}, with no checkpoint to resume from; {_on_resubmitting(verdict)}.", label)
        if verdict.replay == "safe" and verdict.rests_on_timing and verdict.certainty != "confirmed":
            return Advice("ask", f"{harm}, but only timing suggests that. Check that no other process has it.")
        return Advice("resubmit" if verdict.replay == "safe" else "ask", f"{harm}; {_on_resubmitting(verdict)}.", label)

    def _submitted_again(self, harm: str) -> Advice | None:
        again = self.state.index.replayed_as.get(self.run)
        return (
            Advice("none", f"{harm}, and already submitted again as {again}.", "Already submitted again")
            if again
            else None
        )

    def _started_again(self, harm: str, died_at: float) -> Advice | None:
        """Reusing an id does not withdraw its verdict."""
        # Some frameworks log a start or an end in the very act of giving a job up.
        given_up_at = [event.at for event in self.events if event.kind == "abandoned"]
        active = any(
            event.at > died_at + (0 if event.process and self.state.index.end_of(event.process) is None else SLACK)
            and all(abs(event.at - at) > SAME_MOMENT for at in given_up_at)
            for event in signs_of_life(self.events, kind_of(self.events))
        )
        return self._from_events().after(f"{harm}, and started again since.") if active else None

    def _from_events(self) -> Advice:
        index, events, state = self.state.index, self.events, state_of(self.events)
        if state != "finished" and self._ended_in_a_shutdown_under_way():
            return Advice("wait", f"Its process ended it while shutting down, so it may be lost. {_ASK_LATER}")
        if state in _BY_STATE:
            return _BY_STATE[state]
        if state == "seen" and events[-1].kind == "held":
            return Advice("wait", "Its broker holds it for a worker. Do not run it again.")
        if state == "seen" and events[-1].kind == "released":
            return Advice("ask", "Its broker no longer holds it, and nothing shows whether it finished.")
        last = max(signs_of_life(events, kind_of(events)) or events, key=lambda event: event.last)
        if last.process and (index.end_of(last.process) is not None or last.process not in index.processes):
            return Advice("ask", "Its process is gone, and nothing shows what became of it.")
        missed = [one for one in self.state.explained.get(self.run, ()) if one.at >= last.last and not one.held]
        if any(one.explanation == "misrouted" for one in missed):
            return Advice("wait", "Its process is alive, but the request reached a different one. Ask again.")
        if state == "open" and any(event.about.presumed and event.at >= last.at for event in events):
            return Advice("wait", "Its worker is running it, or waits for its countdown. Do not run it again.")
        if state == "open":
            return Advice("wait", "It is still running. Do not run it again.")
        if missed:
            return Advice("ask", "It is no longer found, and no restart explains that: it may have expired.")
        if last.about.from_pattern:
            return Advice("wait", "A log pattern matched it, but no end has been seen. Do not run it again.")
        return _ANSWERED_FOR

    def _ended_in_a_shutdown_under_way(self) -> bool:
        """The judge weighs such an end only once the process has died."""
        end, index = state_after(self.events).closing, self.state.index
        process = index.processes.get(end.process) if end and is_unfinished_end(end) else None
        if end is None or process is None or process.terminating_at is None:
            return False
        return end.at >= process.terminating_at - SKEW and index.end_of(process.id) is None


def _occasion_of(state: WorkloadState, suspicion: Suspicion, now: float) -> str:
    death = death_of(state, suspicion)
    return occasion(death.cause if death else "unknown", suspicion.died_at, now)


def _on_unnamed_runs(state: WorkloadState, suspicion: Suspicion, now: float) -> Advice:
    when = _occasion_of(state, suspicion, now)
    if not suspicion.count:
        return Advice("none", f"Harm by {when} is no longer suspected.")
    harm = f"{count(suspicion.count, 'run')} probably harmed by {when}. {suspicion.reason}"
    return Advice("ask", f"{harm} No id is known: look in the application's records for work that was open then.")


def _on_resubmitting(verdict: Verdict) -> str:
    if verdict.replay == "unsafe":
        return f"not safe to resubmit, as it had called {', '.join(verdict.tools or ())}"
    if verdict.replay == "unknown":
        others = f" besides {', '.join(verdict.tools)}" if verdict.tools else ""
        return f"it may have had side effects{others}, so check before you resubmit it"
    return "safe to resubmit"


def _on_resuming(verdict: Verdict) -> Advice:
    """Only `safe` proves that every side effect was reported, so nothing else promises a harmless resume."""
    if verdict.tools_in_flight:
        tools = ", ".join(verdict.tools_in_flight)
        message = f"A resume will call {tools} again. That call was in flight, so first check whether it took effect."
        return Advice("ask", message, "A resume repeats a call")
    if verdict.replay == "safe":
        return Advice("ask", "Resume it from there: no side effect would be repeated.", "Resume it instead")
    known = (
        f"it had called {', '.join(verdict.tools or ())}"
        if verdict.replay == "unsafe"
        else "its side effects are unknown"
    )
    message = f"Check before you resume it: {known}, and any call that the checkpoint does not cover will run again."
    return Advice("ask", message, "Check, then resume")

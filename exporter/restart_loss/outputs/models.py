"""The shape of each JSON output. The views build these, and the OpenAPI document is generated from them.

They are plain dicts at run time, so a long list costs no validation and the commands need not import pydantic.
A class's name and docstring are published in the OpenAPI document.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired, TypeVar

from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses the one in `typing`.

from restart_loss.evidence import Cause, Certainty, Outcome, RunEventKind, Safety, Source

Json = dict[str, Any]
Action = Literal["wait", "resubmit", "ask", "none"]
State = Literal["open", "queued", "paused", "finished", "failed", "cancelled", "abandoned", "ended", "seen", "unknown"]
GateState = Literal["pass", "fail", "waiting", "down", "blind"]
EvidenceKind = RunEventKind | Literal["death", "gap"]
_Model = TypeVar("_Model", bound=type)


@dataclass(frozen=True)
class Description:
    """A field's description in the OpenAPI document."""

    text: str

    def __get_pydantic_json_schema__(self, schema: object, handler: Callable[[object], Json]) -> Json:
        return handler(schema) | {"description": self.text}


def _published_as(name: str) -> Callable[[_Model], _Model]:
    """Sets a model's name in the OpenAPI document. Generated clients depend on it, so it must not change."""

    def rename(model: _Model) -> _Model:
        model.__name__ = model.__qualname__ = name
        return model

    return rename


class Problem(TypedDict):
    detail: str


@_published_as("Workload")
class WorkloadModel(TypedDict):
    namespace: str
    workload: str
    workload_kind: str


@_published_as("Death")
class DeathModel(WorkloadModel):
    id: str
    pod: str
    uid: str
    container: str
    worker: Annotated[int | None, Description("The pid, when only a worker process died.")]
    cause: Cause
    forced: Annotated[bool, Description("The grace period ran out.")]
    began_at: Annotated[float, Description("When termination began.")]
    at: float
    estimated: Annotated[bool, Description("No exit was seen, so `at` is an estimate.")]
    suspected: Annotated[int, Description("Runs that it probably harmed, where that cannot be proven.")]
    suspected_reason: str | None
    suspected_ids: Annotated[list[str], Description("The first 200 of those runs, where they can be named.")]
    detail: dict[str, str]


@_published_as("WorkLost")
class WorkLostModel(TypedDict):
    seconds: float | None
    steps: int | None
    tokens: int | None


@_published_as("Advice")
class AdviceModel(TypedDict):
    action: Action
    label: Annotated[str, Description('Answers "run it again?" in a few words, for a table.')]
    message: str
    input_kept: bool
    input: Annotated[str | None, Description("Where the input is kept.")]


@_published_as("Verdict")
class VerdictModel(WorkloadModel):
    id: Annotated[str, Description("The run's id.")]
    death: Annotated[str, Description("Empty for a run that was stranded before watching began.")]
    outcome: Annotated[Outcome, Description("`cleared` withdraws an earlier verdict, and is in no list.")]
    certainty: Certainty | None
    cause: Cause
    replay: Annotated[Safety, Description("Whether a second run would be harmless. `advice` says if one is needed.")]
    tools: Annotated[list[str] | None, Description("The side effects that began; null when nothing says.")]
    repeated_tools: list[str]
    reason: str
    rests_on_timing: bool
    died_at: float
    judged_at: float
    revised_at: float
    root: str
    children: list[str]
    workflow: str | None
    input: str | None
    work_lost: WorkLostModel
    tools_in_flight: Annotated[list[str], Description("For `stranded`: recorded calls that a resume makes again.")]
    has_checkpoint: Annotated[bool | None, Description("For `stranded`: whether there is anything to resume from.")]
    result_lost: Annotated[bool, Description("For `lost`: the run had finished, and only its result is gone.")]
    due_at: Annotated[float | None, Description("When its broker should deliver it again, if that is known.")]
    overdue_at: Annotated[float | None, Description("When a `delayed` run becomes, or became, `stranded`.")]
    redelivered: Annotated[bool, Description("For `redone`: its broker brought it back after it was killed.")]
    prevention: Annotated[str | None, Description("For `lost`: the setting that would have prevented it.")]
    suspected_reason: Annotated[str | None, Description("For `survived` and `pending`: why harm is suspected.")]
    advice: Annotated[AdviceModel, Description("What to do about the run now.")]


@_published_as("Suspicion")
class SuspicionModel(WorkloadModel):
    id: Annotated[str, Description("The run's id; empty for runs that cannot be named.")]
    death: str
    died_at: float
    cause: Cause
    suspected: Annotated[int, Description("How many runs.")]
    suspected_reason: str
    advice: AdviceModel


class Page(TypedDict):
    next: Annotated[str | None, Description("The `cursor` of the next page; null on the last.")]


class Deaths(Page):
    deaths: list[DeathModel]


class Runs(Page):
    runs: list[VerdictModel]


class Suspicions(Page):
    suspicions: list[SuspicionModel]


@_published_as("Evidence")
class EvidenceModel(TypedDict):
    at: float
    until: Annotated[float | None, Description("The last of repeated answers, or the end of a gap.")]
    kind: EvidenceKind
    source: Source | None
    pod: str | None
    container: str | None
    assumed: Annotated[bool, Description("No line said so. It follows from the order of the worker's jobs.")]
    step: int | None
    tokens: int | None
    tool: str | None
    idempotency_key: str | None
    scope: Literal["session", "persistent"] | None
    cause: Cause | None


class TreeMember(TypedDict):
    id: str
    parent: str | None
    state: State
    tools: list[str]


@_published_as("LearnedLine")
class LearnedLineModel(TypedDict):
    event: str
    words: list[str]
    count: int
    example: str | None


@_published_as("Lesson")
class LessonModel(TypedDict):
    id: str
    container: str
    kind: Annotated[str, Description("`route`, `lines`, `route_without_ids` or `lines_without_ids`.")]
    state: Annotated[str, Description("`sure` can page, `unsure` gives suspected harm, and `off` is not used.")]
    summary: str
    runs: int
    fitting: Annotated[int, Description("The runs that ended, or that were accepted and polled.")]
    misfits: Annotated[int, Description("The runs that stayed open, though later ones ended.")]
    example: Annotated[str | None, Description("Text from the workload's log; null with `id_hash_key`.")]
    lines: list[LearnedLineModel]
    pin: Annotated[dict[str, str] | None, Description("The annotation that makes it a setting.")]
    pin_command: Annotated[str | None, Description("Sets `pin` on the workload, if its kind allows that.")]
    switch_off: Annotated[dict[str, str] | None, Description("The annotation that switches it off.")]
    switch_off_command: str | None


@_published_as("Dossier")
class RunDetail(WorkloadModel):
    id: str
    state: Annotated[State, Description("What the run's own evidence last said. A lost run stays `open`.")]
    outcome: Outcome | None
    suspected_reason: Annotated[str | None, Description("Why harm to it is suspected, where that cannot be proven.")]
    advice: AdviceModel
    verdict: Annotated[VerdictModel | None, Description("For the latest death; a child may have that of its tree.")]
    death: DeathModel | None
    history: Annotated[list[VerdictModel], Description("Every verdict that it has had, oldest first.")]
    evidence: list[EvidenceModel]
    tree: list[TreeMember]
    also_in: Annotated[list[WorkloadModel], Description("Other workloads that know this id.")]
    lessons: Annotated[list[LessonModel], Description("The learned routes and lines by which it was read.")]


class Match(WorkloadModel):
    id: str
    state: State
    last_seen_at: float
    advice: AdviceModel


class Matches(TypedDict):
    matches: Annotated[list[Match], Description("The latest 100.")]
    total: int


@_published_as("Incident")
class IncidentModel(WorkloadModel):
    id: str
    cause: Cause
    began_at: float
    ended_at: Annotated[float, Description("The time of its last death so far.")]
    detail: dict[str, str]
    deaths: int
    outcomes: dict[str, int]
    suspected: Annotated[int, Description("Runs that it probably harmed, where that cannot be proven.")]


class Incidents(Page):
    incidents: list[IncidentModel]


class IncidentInFull(TypedDict):
    incident: IncidentModel
    deaths: list[DeathModel]
    runs: list[VerdictModel]
    suspicions: list[SuspicionModel]
    total_runs: Annotated[int, Description("How many verdicts match, of which `runs` is a page.")]
    total_suspicions: int
    summary: Annotated[Json, Description("What the page's banner says. Its shape changes with the page.")]
    timeline: Annotated[Json, Description("What the page draws. Its shape changes with the page.")]


@_published_as("Blindness")
class BlindnessModel(TypedDict):
    reason: str
    fix: str


@_published_as("Durability")
class DurabilityModel(TypedDict):
    level: str
    next_step: str


class WatchedWorkload(WorkloadModel):
    processes: int
    blind: BlindnessModel | None
    durability: DurabilityModel | None
    shared_state: bool
    memory_sessions: bool
    unread_lines: Annotated[list[str], Description("Why lines that hold `restart_loss` were not read as events.")]
    open_runs: int | None
    runs_at_risk: int | None
    pending: int
    recently_lost: int
    checkpoint_lag: float | None
    step_interval: float | None
    correlation: Json | None
    verdicts: dict[str, int]
    not_founds: dict[str, int]
    lessons: Annotated[list[LessonModel], Description("What was learned from its log, the sure ones first.")]


class SourceDown(TypedDict):
    source: str
    name: str
    namespace: str | None
    workload: str | None
    since: float
    problem: str


class LogMatches(TypedDict):
    kind: Literal["format", "pattern"]
    name: str
    lines: int


class Watched(TypedDict):
    log_matches: Annotated[list[LogMatches], Description("Lines matched since the exporter started, in all workloads.")]
    workloads: list[WatchedWorkload]
    sources_down: list[SourceDown]
    watching: Annotated[bool, Description("False until the first list of pods is in, or if judging has stalled.")]
    retention_hours: NotRequired[Annotated[float, Description("How long deaths and verdicts are kept.")]]


class AuditedWorkload(WorkloadModel):
    risk: Literal["loses_work", "at_risk", "unknown", "safe"]
    reasons: list[str]
    fix: Annotated[str | None, Description("The one change that would help most; null if it is safe.")]
    command: Annotated[str | None, Description("A kubectl command that sets `needed_grace_seconds`.")]
    safe_against: Annotated[list[Cause], Description("The causes of death that it has been shown to withstand.")]
    grace_seconds: Annotated[int | None, Description("The grace period of its newest pod.")]
    needed_grace_seconds: Annotated[int | None, Description("The grace period that the fix asks for, if any.")]
    run_seconds: Annotated[float | None, Description("How long its runs take.")]
    runs_exposed: Annotated[int | None, Description("The runs that a deploy now would harm.")]
    not_checked: list[str]


class Audit(TypedDict):
    workloads: Annotated[list[AuditedWorkload], Description("Worst first.")]
    watching: bool
    problems: Annotated[list[str], Description("Sources that are down, and may leave the audit incomplete.")]


class Gate(TypedDict):
    state: Annotated[GateState, Description("`down` is `waiting` for a source. Waiting does not end `blind`.")]
    message: str
    incident: str | None
    runs: Annotated[list[VerdictModel], Description("The first 20 of those that fail the deploy.")]
    suspicions: Annotated[list[SuspicionModel], Description("The first 20, if suspected harm makes it `blind`.")]


class ReplayOutput(TypedDict):
    """What `replay --json` prints."""

    deaths: list[DeathModel]
    withdrawn: list[VerdictModel]  # Runs that once counted as lost and now do not, each with the verdict that paged.
    runs: list[VerdictModel]
    suspicions: list[SuspicionModel]
    workloads: list[WatchedWorkload]

"""Settings for one run store: a database in which an application keeps its runs."""

import re
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo

from pydantic import Field, SecretStr, field_validator, model_validator

from restart_loss.config.section import Section


class Columns(Section):
    """Which column holds what. One that is not named is looked for under the field's own name."""

    id: str | None = Field(None, description="The id that callers use.")
    state: str | None = Field(None, description="The run's status; see `states`.")
    started_at: str | None = Field(None, description="When this attempt began.")
    checkpoint_at: str | None = Field(None, description="When it last saved what it needs to go on.")
    ended_at: str | None = Field(None, description="When it finished or failed.")
    step: str | None = Field(None, description="The number of its step.")
    pod: str | None = Field(None, description="The name of the pod that runs it.")
    tools: str | None = Field(None, description="The tools that it called: an array, a JSON list, or names and commas.")
    workflow: str | None = Field(None, description="The kind of run.")
    parent: str | None = Field(None, description="The id of the run that started it.")
    replay_of: str | None = Field(None, description="The id of the run that it repeats.")
    input: str | None = Field(None, description="Where its input is kept, such as a path.")


class States(Section):
    """A value that is listed here is taken out of the other states' defaults."""

    open: tuple[str, ...] = Field(
        ("open", "running", "started", "in_progress", "processing", "working", "active"),
        description="Values of a run that a process is working on.",
    )
    paused: tuple[str, ...] = Field(
        ("paused", "waiting", "awaiting", "suspended", "pending", "queued", "scheduled"),
        description="Values of a run that waits in the database and needs no process.",
    )
    failed: tuple[str, ...] = Field(
        ("failed", "failure", "error", "cancelled", "canceled", "aborted", "timeout"),
        description="Values of a run that ended badly.",
    )
    finished: tuple[str, ...] = Field(
        ("finished", "completed", "complete", "done", "success", "succeeded"),
        description="Values of a run that ended well.",
    )


class StoreSettings(Section):
    url: SecretStr | None = Field(None, description="A PostgreSQL, MySQL, MariaDB, SQLite or Redis URL.")
    url_file: Path | None = Field(None, description="A file that holds the URL, such as a mounted Secret.")
    url_env: str | None = Field(None, description="The environment variable that holds the URL.")
    name: str | None = Field(None, max_length=63, description="Its label in metrics; by default the workload's name.")
    workload: str | None = Field(None, description="NAME or KIND/NAME; not needed when only one workload is watched.")
    namespace: str | None = Field(None, description="The workload's namespace, if its name is not enough.")
    preset: str | None = Field(None, description="The schema or the queue framework; by default it is recognised.")
    queues: tuple[str, ...] = Field((), max_length=1000, description="The workload's queues in Redis; by default all.")
    table: str | None = Field(None, description="[SCHEMA.]TABLE of the runs, for a mapping or a renamed table.")
    query: str | None = Field(None, max_length=20_000, description="One SELECT that gives a row for each run.")
    columns: Columns = Columns()
    states: States = States()
    timezone: str | None = Field(None, description="The zone of times that are stored without one, such as UTC.")
    complete_tools: bool | None = Field(
        None, description="Every side effect is a tool call that is saved before it begins; by default only for ADK."
    )
    poll_seconds: float = Field(5, ge=0.1, le=600, description="The time between polls; at most settle_seconds / 4.")

    @model_validator(mode="before")
    @classmethod
    def _from_url_alone(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if sum(source is not None for source in (self.url, self.url_file, self.url_env)) != 1:
            raise ValueError("give exactly one of url, url_file and url_env")
        if self.query and (self.table or self.preset):
            raise ValueError("`query` cannot be combined with `table` or `preset`: remove one")
        if (self.columns.model_fields_set or self.states.model_fields_set) and not (self.table or self.query):
            raise ValueError("`columns` and `states` describe a table or a query: also give `table` or `query`")
        return self

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo("UTC" if name.lower() == "utc" else name).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{name!r:.70} is not a time zone: write one such as UTC or Asia/Tokyo") from None

    @field_validator("workload")
    @classmethod
    def _names_a_workload(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"(\w+/)?[a-z0-9][-a-z0-9.]{0,252}", name):
            raise ValueError(f"{name!r:.70} is not a workload: write NAME or KIND/NAME")
        return name

    @field_validator("query")
    @classmethod
    def _is_a_select(cls, query: str | None) -> str | None:
        if query is None:
            return None
        query = query.strip().rstrip("; \t\r\n")
        # A second statement could end the read-only transaction, and no quoting rule holds for every database.
        if ";" in query or not re.match(r"(?is)(\s|\(|--[^\n]*\n|/\*.*?\*/)*+(select|with)\b", query):
            raise ValueError("write one SELECT, with no semicolon inside it")
        return query

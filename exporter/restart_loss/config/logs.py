"""Settings for reading logs."""

from typing import Any

from pydantic import Field

from restart_loss.config.section import Section


class LogSettings(Section):
    max_streams: int = Field(500, ge=0, le=5000, description="The most log streams followed at once; 0 for none.")
    max_line_bytes: int = Field(65_536, ge=1024, le=2**24, description="A longer line is cut, and counted.")
    learn: bool = Field(True, description="Learn each workload's routes and job lines from its log.")
    routes: tuple[str, ...] = Field((), description="Routes that name a run, such as `/v2/exports/{id}`.")
    # Checked one by one where they are compiled, so that a bad one stops nothing else.
    patterns: tuple[Any, ...] = Field((), description="Regular expressions for lines about runs.")
    formats: tuple[Any, ...] = Field((), description="Log formats of your own: each a YAML file's path, or its keys.")

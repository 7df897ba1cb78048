"""Settings, from flags, the environment and one YAML file, in that order of strength."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from restart_loss.config.logs import LogSettings
from restart_loss.config.section import Section


class Settings(Section):
    namespaces: tuple[str, ...] = Field((), description="Namespaces to watch; by default that of the context.")
    all_namespaces: bool = Field(False, description="Watch the whole cluster.")
    selector: str = Field("", description="Watch only the pods that match this label selector.")
    context: str | None = Field(None, description="The kubeconfig context; by default the current one.")
    record: Path | None = Field(None, description="Append everything seen to this recording.")
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="The least level logged.")
    logs: LogSettings = LogSettings()

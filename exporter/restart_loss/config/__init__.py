"""The settings. Flags override the environment, which overrides the YAML file."""

import re
from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr, field_validator

from restart_loss.config.address import Address
from restart_loss.config.alerting import ClusterName, ExternalUrl, distinct_label_keys
from restart_loss.config.logs import LogSettings
from restart_loss.config.section import Section
from restart_loss.config.sidecar import SidecarSettings
from restart_loss.config.stores import StoreSettings
from restart_loss.config.webhook import WebhookSettings


class Settings(Section):
    namespaces: tuple[str, ...] = Field((), description="Namespaces to watch; by default the current one.")
    all_namespaces: bool = Field(False, description="Watch the whole cluster.")
    selector: str = Field("", description="Watch only the pods that match this label selector.")
    context: str | None = Field(None, description="The kubeconfig context; by default the current one.")
    ledger: SecretStr = Field(
        SecretStr("sqlite:///restart-loss.db"),
        description="The URL of the SQLite or PostgreSQL database that keeps verdicts.",
    )
    metrics_address: Address = Field(":10097", description="Where /metrics, /healthz and /readyz are served.")
    api_address: Address = Field("127.0.0.1:10098", description="Where the API, the page and OTLP are served.")
    api_token: SecretStr | None = Field(None, description="The API's token; required unless it listens on loopback.")
    external_url: ExternalUrl = Field(
        "",
        max_length=500,
        description="Where people open the incident page.",
        json_schema_extra={"pattern": r"^(https?://|\$\{|$)"},
    )
    cluster_name: ClusterName = Field("", max_length=253, description="The label `cluster` of metrics and alerts.")
    workload_labels: tuple[str, ...] = Field((), max_length=20, description="Labels that go onto a workload's alerts.")
    settle_seconds: float | None = Field(
        None, ge=1, le=6 * 3600, description="How long a run may be silent after a death; by default about 5 minutes."
    )
    not_found_window_seconds: float = Field(
        900, ge=1, le=24 * 3600, description="How long after a death a not-found answer can be blamed on it."
    )
    step_interval_seconds: float | None = Field(
        None, gt=0, le=6 * 3600, description="The longest time between a healthy run's checkpoints; by default learned."
    )
    retention_hours: float = Field(72, ge=2, le=24 * 366, description="How long deaths and verdicts are kept.")
    max_sightings: int = Field(500_000, ge=1000, le=10**8, description="The most lines about runs that are kept.")
    record: Path | None = Field(None, description="Append everything seen to this recording.")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="The lowest level that is logged."
    )
    id_hash_key: SecretStr | None = Field(None, description="Store and show run ids only as hashes with this key.")
    protect: bool = Field(False, description="Mark busy pods, so that autoscalers remove them last.")
    protect_max_seconds: float = Field(
        3600, ge=1, le=24 * 3600, description="The longest time for which a run protects its pod, or a pod its node."
    )
    logs: LogSettings = LogSettings()
    stores: tuple[StoreSettings, ...] = Field((), max_length=100, description="Run stores to read.")
    webhook: WebhookSettings | None = Field(None, description="Where each verdict is sent.")
    sidecar: SidecarSettings = SidecarSettings()

    _are_label_keys = field_validator("workload_labels")(distinct_label_keys)

    @field_validator("namespaces")
    @classmethod
    def _are_names(cls, namespaces: tuple[str, ...]) -> tuple[str, ...]:
        for name in namespaces:
            if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
                raise ValueError(f"{name[:70]!r} is not the name of a namespace")
        return tuple(dict.fromkeys(namespaces))

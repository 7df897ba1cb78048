"""Settings that only the sidecar reads."""

from pydantic import Field, field_validator

from restart_loss.config.section import Section

_NAME_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyz0123456789-.")


class SidecarSettings(Section):
    pod: str | None = Field(None, description="The name of the sidecar's own pod; by default the host name.")
    secret: str = Field("restart-loss-handover", description="The Secret in which sidecars hand their evidence over.")

    @field_validator("pod", "secret")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not (name and len(name) <= 253 and set(name) <= _NAME_CHARACTERS):
            raise ValueError("write a name of lower-case letters, digits, hyphens and dots")
        return name

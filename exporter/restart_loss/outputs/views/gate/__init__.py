"""Decides whether a deploy may begin, and whether a finished one lost work. Missing evidence is never a pass."""

from restart_loss.outputs.views.gate.after import after_deploy
from restart_loss.outputs.views.gate.before import before_deploy, before_drain
from restart_loss.outputs.views.gate.result import STARTING, UNWATCHED, GateResult

__all__ = ["STARTING", "UNWATCHED", "GateResult", "after_deploy", "before_deploy", "before_drain"]

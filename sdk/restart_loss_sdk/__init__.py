"""Tells restart-loss about an application's runs, by printing event lines on standard output."""

from restart_loss_sdk._run import Run, not_found

__all__ = ["Run", "not_found"]

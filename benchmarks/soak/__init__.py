"""Restarts services and workers again and again, and checks each verdict against the journal of their callers."""

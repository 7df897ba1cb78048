"""Stores evidence and verdicts, in SQLite or PostgreSQL."""

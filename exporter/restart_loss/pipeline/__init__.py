"""Records in, verdicts out. Live running, `replay` and `demo` share all of it."""

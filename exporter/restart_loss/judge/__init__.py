"""Evidence and a time in, verdicts and figures out. No I/O and no clock."""

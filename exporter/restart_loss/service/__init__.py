"""The wiring: threads, sockets and the clock, around one pipeline."""

"""The outside world in, evidence out.

Each source has two halves. Its feed owns the socket and emits records. Its reader turns records into evidence, with
no I/O and no clock, and is all that a replay needs.
"""

"""Restarts the example service again and again on a cluster, and checks each verdict against its callers' journal."""

"""Says which runs a restart destroyed. The command is the public surface; these modules are not."""

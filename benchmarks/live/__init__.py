"""The cost benchmarks that need real pods."""

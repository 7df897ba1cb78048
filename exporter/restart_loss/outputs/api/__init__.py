"""The API address."""

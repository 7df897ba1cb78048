"""Incidents with known truth, replayed through the product and scored. docs/accuracy.md has the method.

Only `trial` imports the product, and only to replay a recording.
"""

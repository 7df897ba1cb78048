"""Edits YAML and JSON by splicing their text, so that every other byte stays.

A round-trip library would do with less code, but it re-indents, re-quotes and re-wraps what it writes.
"""

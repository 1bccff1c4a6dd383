"""Plumbing for any file: atomic writes, and YAML settings."""

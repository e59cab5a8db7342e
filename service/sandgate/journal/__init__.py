"""Runs, calls and approvals, in SQLite or PostgreSQL."""

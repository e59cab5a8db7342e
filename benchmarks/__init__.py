"""Measurements. Run them from the root of the repository, on a quiet machine."""

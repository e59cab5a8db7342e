"""One run, from script to result."""

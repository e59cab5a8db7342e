"""Keeps the cycle collector out of start-up, where it takes a third of the time for imports."""

import gc

_DEFAULT_THRESHOLDS = gc.get_threshold()
_START_THRESHOLD = 1_000_000  # allocations, which is more than the imports leave


def defer_collection() -> None:
    """Collections still happen, but seldom, so a command need not resume them."""
    gc.set_threshold(_START_THRESHOLD)


def resume_collection() -> None:
    """For a service, whose pauses must be short. What start-up made lasts, and is left out."""
    gc.freeze()
    gc.set_threshold(*_DEFAULT_THRESHOLDS)

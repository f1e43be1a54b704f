"""Spares a starting process the garbage collector, which would go through its imports again and again.

These are for neurond's own processes. A program that uses the client keeps its own settings.
"""

import gc

# New objects between collections.
_USUAL = gc.get_threshold()[0]
_SERVING = 10_000  # more than the calls in flight hold, or they would set one off again and again
_SELDOM = 250_000


def collect_seldom() -> None:
    gc.set_threshold(_SELDOM)


def settle(*, serving: bool = False) -> None:
    """Collect as usual from now on, but never again go through the objects that exist already."""
    gc.freeze()
    gc.set_threshold(_SERVING if serving else _USUAL)

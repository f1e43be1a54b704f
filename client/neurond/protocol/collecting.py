"""Spares a starting process the garbage collector, which would go through its imports again and again.

These are for neurond's own processes. A program that uses the client keeps its own settings.
"""

import gc

# New objects between collections. With Python's 700, the calls in flight would set one off again and again.
_USUAL, _SELDOM = 10_000, 250_000


def collect_seldom() -> None:
    gc.set_threshold(_SELDOM)


def settle() -> None:
    """Collect as usual from now on, but never again go through the objects that exist already."""
    gc.freeze()
    gc.set_threshold(_USUAL)

"""Spares a starting process the garbage collector, which would go through its imports again and again.

These are for neurond's own processes. A program that uses the client keeps its own settings.
"""

import gc

_USUAL = gc.get_threshold()
_SELDOM = 250_000  # new objects between collections


def collect_seldom() -> None:
    gc.set_threshold(_SELDOM)


def settle() -> None:
    """Collect as usual from now on, but never again go through the objects that exist already."""
    gc.freeze()
    gc.set_threshold(*_USUAL)

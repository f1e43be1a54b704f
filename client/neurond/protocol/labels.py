"""A class label's types, and its spelling as text. Apart from `wire`, so that it needs no NumPy."""

from typing import TypeAlias

Label: TypeAlias = str | int | float | bool


def label_text(label: object) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)

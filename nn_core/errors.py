"""Errors caused by the caller's input, and helpers to word them. Each message says what to do next."""

from collections.abc import Iterable


class InputError(ValueError):
    """A definition, a setting or some data cannot be used."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(f"{field}: {message}" if field else message)
        self.problem = message
        self.field = field


class ModelFileError(InputError):
    """A model file is damaged, foreign or too new."""


class CellError(ValueError):
    """A cell is refused for a particular reason. The message follows the cell in the user's error."""


class DivergedError(ArithmeticError):
    """Training drove the weights to infinity."""


def quoted(value: object, most: int = 60) -> str:
    """Show a caller's value in a message: escaped, and cut short."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return repr(text if len(text) <= most else text[:most] + "...")


def listed(values: Iterable[object], most: int = 12) -> str:
    """Show the first few of many values in a message."""
    values = list(values)
    shown = ", ".join(quoted(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most} more"

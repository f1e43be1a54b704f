"""Keeps users' text from running in a spreadsheet, in the CSV that the client or the server writes."""

import re

_is_formula = re.compile(r"[\t\r]|\s*[=@]|\s*[+-](?![\d.]*(e[+-]?\d+)?$)").match


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return "'" + text if _is_formula(text) else text

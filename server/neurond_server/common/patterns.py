"""Patterns of network names, such as credit-*,fraud."""

import re
from functools import lru_cache

from nn_core.errors import InputError, quoted

_TERM = re.compile(r"(?![._-])[A-Za-z0-9._-]{0,100}\*[A-Za-z0-9._-]{0,100}|[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_MOST_TERMS = 20


class NamePattern:
    """Names with commas between them, in each of which one * may stand for any text. Letter case counts."""

    def __init__(self, text: str) -> None:
        terms = sorted({term.strip() for term in text.split(",")})
        if len(terms) > _MOST_TERMS or not all(map(_TERM.fullmatch, terms)):
            rule = f"give up to {_MOST_TERMS} networks' names with commas between, each with at most one *"
            raise InputError(f"{quoted(text)} is not a pattern; {rule}, as in 'credit-*,fraud'", "networks")
        self.is_everything = "*" in terms
        self._terms = ["*"] if self.is_everything else terms
        self.text = ",".join(self._terms)
        # Python and PostgreSQL read this alike.
        self.regex = f"^({'|'.join(term.replace('.', '[.]').replace('*', '.*') for term in self._terms)})$"
        self.matches = re.compile(self.regex).fullmatch

    def covers(self, other: "NamePattern") -> bool:
        """Whether this matches every name that the other does."""
        # Read as a name, the other's * can be matched only by a * of this one.
        return all(map(self.matches, other._terms))


pattern_of = lru_cache(maxsize=1024)(NamePattern)
EVERYTHING = pattern_of("*")

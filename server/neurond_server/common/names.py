"""Names of networks and aliases, and references such as churn@3."""

import re
from typing import NamedTuple, Self

from nn_core.errors import InputError, quoted

LIVE = "live"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


def check_name(name: str, field: str = "network") -> str:
    if not _NAME.fullmatch(name):
        rule = "use 1 to 100 letters, digits, '.', '_' and '-', beginning with a letter or digit"
        raise InputError(f"{quoted(name)} is not a name; {rule}", field)
    return name


def check_alias(alias: str) -> str:
    if alias.isdecimal():
        raise InputError(f"{quoted(alias)} would be read as a version's number; include a letter", "alias")
    return check_name(alias or LIVE, "alias")


class Reference(NamedTuple):
    network: str
    version: int | str  # a number or an alias

    @classmethod
    def parse(cls, text: str) -> Self:
        name, at, version = text.partition("@")
        version = check_name(version) if at else LIVE
        return cls(check_name(name), int(version) if version.isdecimal() and len(version) < 10 else version)

"""What the user should hear about how a file was read, such as the rows that were passed over."""

from collections.abc import Iterable
from typing import NamedTuple

_EXAMPLES = 5


class Remark(NamedTuple):
    topic: str  # such as "Passed over as totals"
    detail: str  # such as "row 12 ('Total, 340')"


def sentences(remarks: Iterable[Remark]) -> list[str]:
    """One sentence for each topic, with its first few details."""
    topics: dict[str, list[str]] = {}
    for topic, detail in remarks:
        topics.setdefault(topic, []).append(detail)
    lines = []
    for topic, details in topics.items():
        more = f" and {len(details) - _EXAMPLES:,} more" if len(details) > _EXAMPLES else ""
        lines.append(f"{topic}: {', '.join(details[:_EXAMPLES])}{more}.")
    return lines

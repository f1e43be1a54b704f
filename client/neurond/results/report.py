"""The HTML report."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from html import escape

from neurond.protocol.files import output_file


@dataclass(frozen=True)
class Report:
    """A self-contained HTML page about one version. A notebook shows it in place."""

    network: str
    version: int
    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        with output_file(path) as file:
            file.write(self.html.encode())

    def _repr_html_(self) -> str:
        frame = 'sandbox title="neurond report" width="100%" height="720" style="border: 0"'
        return f'<iframe {frame} srcdoc="{escape(self.html)}"></iframe>'

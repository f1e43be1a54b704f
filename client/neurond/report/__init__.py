"""One version as one page. It needs the `report` extra, so only `Client.report` imports it."""

from neurond.report.page import render
from neurond.report.subject import gather

__all__ = ["gather", "render"]

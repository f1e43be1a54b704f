"""The HTML report on a version. It needs the `report` extra, so only `Client.report` imports it."""

from neurond.report.content import gather
from neurond.report.page import render

__all__ = ["gather", "render"]

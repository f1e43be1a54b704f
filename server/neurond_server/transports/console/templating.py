"""The console's templates, which can use all the report's, and their helper functions."""

import json
from datetime import UTC, datetime
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup, escape

from neurond.report.templating import TEMPLATES as REPORT_TEMPLATES
from neurond.results.reasons import value_text
from neurond_server.common.times import DAY, HOUR
from neurond_server.prediction.watching.findings import FEW_ROWS
from neurond_server.transports.console import plots

_UNITS = (("d", DAY), ("h", HOUR), ("min", 60))


def link(*path: object, **query: object) -> str:
    """The address of one of the console's pages. Parameters that are empty are left out."""
    given = urlencode({name: value for name, value in query.items() if value})
    return "#/" + "/".join(quote(str(part), safe="") for part in path) + (given and f"?{given}")


def duration(seconds: float) -> str:
    for unit, length in _UNITS:
        if seconds >= 2 * length:
            return f"{seconds // length:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"


def ago(time: datetime) -> str:
    seconds = (datetime.now(UTC) - time).total_seconds()
    return f"{duration(seconds)} ago" if seconds >= 120 else "just now"


def exact(value: object) -> Markup:
    """As JSON in an attribute, for a script to read back. Shown text has its control characters rewritten."""
    return escape(json.dumps(value))


TEMPLATES = REPORT_TEMPLATES.overlay(
    loader=jinja2.ChoiceLoader(
        [
            jinja2.PrefixLoader({"console": jinja2.PackageLoader("neurond_server.transports.console")}),
            jinja2.PackageLoader("neurond.report"),
        ]
    ),
    auto_reload=False,
)
TEMPLATES.filters = TEMPLATES.filters | {each.__name__: each for each in (duration, ago, exact, value_text)}
TEMPLATES.globals = {**TEMPLATES.globals, "link": link, "plots": plots, "FEW_ROWS": FEW_ROWS}

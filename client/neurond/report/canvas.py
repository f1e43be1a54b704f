"""Draws a Matplotlib chart as an inline SVG element, which the page's style sheet colours.

No text of a user's is ever drawn. Names and legends are HTML, which wraps, has every script's glyphs,
and gives no meaning to `$x$` or `_x`.
"""

import io
import re
import threading
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from neurond.report.palette import PAINT, tick

_NAMES = {colour: name for name, colour in PAINT.items()}
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "font.size": 10,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.unicode_minus": True,
    "axes.edgecolor": PAINT["muted"],
    "grid.color": PAINT["rule"],
    "text.color": PAINT["ink"],
    "lines.linewidth": 1.8,
    **{f"axes.spines.{side}": False for side in ("top", "right", "left", "bottom")},
    **{f"{axis}tick.color": PAINT["muted"] for axis in "xy"},
    **{f"{axis}tick.{kind}.size": 0 for axis in "xy" for kind in ("major", "minor")},
    **{f"{axis}tick.major.pad": 6 for axis in "xy"},
}
_WIDTH = 4.6  # inches, at which text is still legible across a phone
_SETTINGS = threading.Lock()  # matplotlib's are global


def svg(name: str, draw: Callable[[Axes], None], aspect: float = 0.68) -> Markup:
    """Draw one chart. `name` must be unique on the page, since the SVG's ids are made from it."""
    with _SETTINGS, style.context(["default", _STYLE | {"svg.hashsalt": name}]):
        figure = Figure((_WIDTH, _WIDTH * aspect), layout="constrained")
        axes = figure.add_subplot()
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
            axis.set_major_formatter(tick)
        draw(axes)
        text = io.StringIO()
        figure.savefig(text, format="svg", transparent=True)
    return _inline(ElementTree.fromstring(text.getvalue()))


def _inline(root: ElementTree.Element) -> Markup:
    """The page's security policy forbids style attributes, so they become plain attributes and classes."""
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        found = {key.rpartition("}")[2]: value for key, value in element.attrib.items()}
        found |= dict(
            re.findall(r"((?:fill|stroke|opacity|text-anchor)[\w-]*): ([^;]+)", found.pop("style", ""))
        )
        painted = [
            f"{key}-{_NAMES[found.pop(key)]}" for key in ("fill", "stroke") if found.get(key) in _NAMES
        ]
        found |= {"class": " ".join(painted)} if painted else {}
        found |= {key: _rounded(found[key]) for key in ("d", "x", "y") if key in found}
        if element.tag == "g":
            found.pop("id", None)
        element.attrib, element.tail = found, None
        element.text = element.text and element.text.strip()
    for parent in list(root.iter()):
        parent[:] = [child for child in parent if child.tag not in ("metadata", "style")]
    root.attrib = {"viewBox": root.attrib["viewBox"], "aria-hidden": "true"}
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def _rounded(numbers: str) -> str:
    return " ".join(re.sub(r"(\.\d\d)\d+", r"\1", numbers).split())

"""Renders a report's content as HTML. The text is in the templates."""

import base64
import hashlib

from markupsafe import Markup

from neurond.report import charts, regions
from neurond.report.content import Content
from neurond.report.templating import TEMPLATES


def render(content: Content, template: str = "page.html") -> str:
    """The whole page; or with "sections.html", what stands under its heading."""
    style = TEMPLATES.get_template("style.css").render()
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    scores = content.scores
    return TEMPLATES.get_template(template).render(
        vars(content),
        kept=content.kept,
        scores=scores,
        training=content.version.training,
        diagnostics=scores and scores.diagnostics,
        charts=charts,
        regions=regions,
        style=Markup(style),
        style_hash=digest,
    )

"""What the commands that add a version share: their options, and their exit status."""

from typing import Annotated

from typer import Exit, Option

from neurond.cli import summaries
from neurond.cli.output import show, show_json
from neurond.results import Publication

_HELD_BACK = 3  # the exit status

ALIAS_HELP = "Move this alias to the new version, in place of live."
PROMOTE_HELP = "--promote skips the gate's checks. --no-promote moves no alias."
NOTE_HELP = "A few words on why, for the network's history."
NewAlias = Annotated[str | None, Option(metavar="NAME", help=ALIAS_HELP)]
Promote = Annotated[bool | None, Option(help=PROMOTE_HELP)]
Note = Annotated[str, Option(metavar="TEXT", help=NOTE_HELP, show_default=False)]


def exit_if_held_back(publication: Publication) -> None:
    if publication.held_back:
        raise Exit(_HELD_BACK)


def show_publication(publication: Publication, as_json: bool) -> None:
    """Print what became of a new version, and exit with status 3 if it was held back."""
    show_json(publication) if as_json else show(summaries.publication(publication))
    exit_if_held_back(publication)

"""Commands that check, back up and restore a whole store."""

from typing import Annotated

import typer
from typer import Argument, Option

from neurond.cli.guards import STDOUT, Yes, confirm, file_out
from neurond.cli.output import say, show, show_json
from neurond.cli.reading import file_in
from neurond.cli.shared import Json, Server, connect
from neurond.results import StoreCheck, StoreContents
from neurond.results.text import counted

app = typer.Typer()

_MOST_LISTED = 20

BackupFile = Annotated[str, Argument(metavar="FILE", help="The backup, such as store.tar; or - for a pipe.")]


@app.command()
def check(
    reclaim: Annotated[
        bool, Option("--reclaim", help="Also delete the files that only another copy of the catalogue uses.")
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
    server: Server = None,
) -> None:
    """Verify the store, and say what is damaged. The status is 1 if anything is."""
    with connect(server, writing=reclaim) as client:
        if reclaim:
            confirm("Delete the files that a newer or a cloned catalogue may need?", yes)
        found = client.check(reclaim=reclaim)
    show_json(found) if as_json else show(*_findings(found, reclaim))
    raise typer.Exit(1 if found.damaged else 0)


@app.command()
def backup(file: BackupFile, as_json: Json = False, server: Server = None) -> None:
    """Write the whole store to one file. A server may keep running meanwhile."""
    with connect(server) as client:
        contents = client.backup(file_out(file))
    if file in STDOUT:
        return say(*_copied("Backed up", contents, "to stdout"))
    return show_json(contents) if as_json else show(*_copied("Backed up", contents, f"to {file}"))


@app.command()
def restore(file: BackupFile, as_json: Json = False, server: Server = None) -> None:
    """Put a backup into an empty store. That is the local one, or the store of --server."""
    with connect(server, writing=True) as client:
        contents = client.restore(file_in(file))
    show_json(contents) if as_json else show(*_copied("Restored", contents, f"into {client.location}"))
    if contents.tokens:
        names = ", ".join(contents.tokens)
        say(f"These tokens work again: {names}. `neurond revoke` any that were revoked after the backup.")


def _findings(found: StoreCheck, reclaimed: bool) -> list[str]:
    lines = [f"{damage.message}." for damage in found.damaged]
    unused = f"{counted(found.unused_files, 'file')} of {counted(found.unused_bytes, 'byte')}"
    if reclaimed:
        lines += [f"Deleted {unused} that this catalogue did not use."]
    elif found.unused_files:
        lines += [f"Kept {unused} that this catalogue does not use, and a newer or a cloned one may:"]
        lines += [f"  {name}" for name in found.unused[:_MOST_LISTED]]
        lines += [
            "`neurond load` takes a model file among them, and `neurond check --reclaim` deletes them all."
        ]
    verdict = f"{len(found.damaged):,} damaged" if found.damaged else "nothing is damaged"
    return [*lines, f"Checked the catalogue and {counted(found.files, 'file')}: {verdict}."]


def _copied(verb: str, contents: StoreContents, where: str) -> list[str]:
    counts = (
        counted(getattr(contents, f"{noun}s"), noun) for noun in ("network", "version", "dataset", "job")
    )
    return [
        *(f"Left out {subject}, which is damaged." for subject in contents.left_out),
        f"{verb} {', '.join(counts)} {where}.",
    ]

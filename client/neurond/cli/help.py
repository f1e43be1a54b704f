"""Help pages with headings. Typer draws its own only through Rich, which is slow to import."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand, TyperGroup

# Every command, in the order in which `neurond --help` lists them.
COMMANDS_BY_HEADING = {
    "Train and predict": (
        "train",
        "predict",
        "classify",
        "evaluate",
        "compare",
        "report",
        "tune",
        "threshold",
    ),
    "Networks and versions": ("ls", "show", "history", "promote", "rollback", "rm", "prune"),
    "Watch a live model": ("monitor", "log", "outcomes"),
    "Model files": ("save", "load", "export"),
    "Training jobs": ("jobs", "watch", "cancel"),
    "Run a server": ("serve", "console", "token", "health"),
    "Named tokens, for teams": ("grant", "tokens", "revoke"),
    "Look after the store": ("check", "backup", "restore", "share"),
    "Plain networks, whose layers you choose": ("demo", "create", "learn", "weights", "reset"),
}

_WHOLE_SENTENCE = 1000  # as a length limit, so that a summary is wrapped and never cut off


class GroupedCommands(TyperGroup):
    """The top-level command. Its help lists the subcommands under headings."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for heading, names in COMMANDS_BY_HEADING.items():
            rows = [(name, self.commands[name].get_short_help_str(_WHOLE_SENTENCE)) for name in names]
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(9), summary) for name, summary in rows])
        _write_parameters(self, ctx, formatter)


class GroupedOptions(TyperCommand):
    """A command whose help lists each option under the heading given as its `rich_help_panel`.

    Use it as `@app.command(cls=GroupedOptions)`. Headings come in the order of their first options.
    """

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_parameters(self, ctx, formatter)


def _write_parameters(command: Any, context: Any, formatter: Any) -> None:
    sections = defaultdict(list)
    for parameter in command.get_params(context):
        if row := parameter.get_help_record(context):
            default = "Arguments" if parameter.param_type_name == "argument" else "General options"
            sections[getattr(parameter, "rich_help_panel", None) or default].append(row)
    for heading, rows in sections.items():
        with formatter.section(heading):
            formatter.write_dl(rows, col_max=26)

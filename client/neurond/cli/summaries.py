"""Results as lines for people to read."""

from typing import Any

from neurond.cli.output import fields
from neurond.results import (
    ColumnUse,
    CompareResult,
    Comparison,
    History,
    Job,
    Lineage,
    Network,
    Publication,
    Scores,
    Token,
    Training,
    Version,
)
from neurond.results.decisions import decision_lines
from neurond.results.scores import metrics_of
from neurond.results.text import METRICS, STOPS, cell, counted, table, with_whole_column
from neurond.results.versions import scored_alike

_MOST_COLUMNS = 60
_MOST_CLASSES = 100
_MOST_CONFUSED = 20  # classes, above which the confusion matrix is left out


def columns(uses: list[ColumnUse]) -> list[str]:
    """How each column was read. Of a wide table, only the first ten and those that are not inputs."""
    notable = [use for use in uses if use.role != "input"] if len(uses) > _MOST_COLUMNS else uses
    shown = [use for index, use in enumerate(uses) if index < 10 or use in notable[-_MOST_COLUMNS:]]
    rows = [
        (
            use.name or "(array)",
            f"{use.kind} of {use.width}" if use.width > 1 else use.kind,
            use.role,
            use.reason,
        )
        for use in shown
    ]
    rest = [f"and {counted(len(uses) - len(shown), 'more column')}"] if len(shown) < len(uses) else []
    return table(("column", "read as", "role", "why"), rows) + rest


def networks(found: list[Network]) -> list[str]:
    rows = [
        (
            each.name,
            each.layers or "automatic",
            each.aliases.get("live"),
            each.version_count,
            each.create_time,
        )
        for each in found
    ]
    return table(("network", "layers", "live", "versions", "created"), rows)


def versions(found: list[Version]) -> list[str]:
    """Scores are shown only where they are for the same rows as the live version's, or else the newest's."""
    scored = [each for each in found if _headline(each)]
    anchor = min(scored, key=lambda each: "live" not in each.aliases, default=None)
    apart = [each.number for each in scored if anchor and not scored_alike(each, anchor)]
    rows = [
        (
            each.number,
            ", ".join(each.aliases) or ("(held back)" if each.held_back else ""),
            each.origin,
            each.create_time,
            "on other rows" if each.number in apart else _headline(each),
            _beside(each.comparison) if each.comparison else "",
        )
        for each in found
    ]
    header = ("version", "aliases", "from", "added", "score", "on rows new to both")
    width = len(header) if any(each.comparison for each in found) else -1
    lines = table(header[:width], [row[:width] for row in rows])
    if anchor and apart:
        command = f"neurond compare {anchor.network}@{apart[0]} {anchor.network}@{anchor.number} FILE"
        lines += ["", f"Scores from different rows do not compare. To score two on the same rows: {command}"]
    return lines


def _difference(found: Comparison) -> str:
    sign = "+" if found.difference > 0 else ""
    return f"{sign}{cell(found.difference)} ± {cell(found.uncertainty)}"


def _beside(found: Comparison) -> str:
    return f"{METRICS[found.metric]} {_difference(found)} from version {found.first}'s"


def compared(found: CompareResult, first: str, second: str) -> list[str]:
    first, second = f"{first.partition('@')[0]}@{found.first}", f"{second.partition('@')[0]}@{found.second}"
    if found.uncertainty is None or abs(found.difference) <= found.uncertainty:
        verdict = "These rows cannot tell them apart."
    else:
        verdict = f"{second if found.difference < 0 else first} is better."
    metric, both = METRICS[found.metric], (found.first_scores, found.second_scores)
    summary = f"The difference in {metric} is {_difference(found)}, with 95% confidence. {verdict}"
    if found.difference == found.uncertainty == 0 and both[0].classes != both[1].classes:
        summary = f"They have the same {metric}, and differ only in their thresholds."
    rows = list(_metric_rows(*both).values())
    if [len(each.classes) for each in both] == [2, 2]:
        rows += [
            (f"{name} of {one.label}", getattr(one, name), getattr(other, name))
            for one, other in zip(both[0].classes, both[1].classes, strict=True)
            if one.label == other.label
            for name in ("precision", "recall")
        ]
    return [*table((counted(found.rows, "row"), first, second), rows), "", summary, *found.remarks]


def tokens(found: list[Token]) -> list[str]:
    rows = [
        (each.name, each.role, each.creator or None, each.create_time, each.revoke_time) for each in found
    ]
    lines = table(("token", "role", "made by", "made", "revoked"), rows)
    return with_whole_column(lines, "networks", [each.networks for each in found])


def history(name: str, found: History) -> list[str]:
    rows = [
        (
            move.create_time,
            move.alias,
            move.previous or None,
            move.version or None,
            move.action,
            move.token_name or None,
            move.author,
        )
        for move in found.moves
    ]
    lines = table(("when", "alias", "from", "to", "by", "token", "who"), rows)
    lines = [*with_whole_column(lines, "why", [move.reason for move in found.moves]), ""]
    for alias, path in found.rollbacks.items():
        if path:
            later = f", and further ones to {', '.join(map(str, path[1:]))}" if path[1:] else ""
            lines.append(f"A rollback of {alias} would go to {name}@{path[0]}{later}.")
        else:
            lines.append(f"{alias} has no earlier version to roll back to.")
    return lines


def _headline(found: Version) -> str:
    if not (found.training and (scores := found.training.scores)):
        return ""
    return f"RMSE {cell(scores.rmse)}" if scores.accuracy is None else f"accuracy {cell(scores.accuracy)}"


def outcome(job: Job) -> str:
    if job.failure:
        return job.failure.message
    if job.publication:
        return f"version {job.publication.version}"
    return f"{job.progress.fraction:.0%} done" if job.progress else ""


def metrics(title: str, **sets: Scores) -> list[str]:
    rows = _metric_rows(*sets.values())
    if not (errors := next(iter(sets.values())).standard_errors):
        return table((title, *sets), rows.values())
    return table((title, *sets, "standard error"), [(*row, errors.get(name)) for name, row in rows.items()])


def _metric_rows(*sets: Scores) -> dict[str, tuple[object, ...]]:
    names = metrics_of(sets[0])
    return {name: (METRICS[name], *(_metric(scores, name) for scores in sets)) for name in names}


def _metric(scores: Scores, name: str) -> float | None:
    """One metric. R² is rounded, so that a constant guess shows 0 and not -4.274e-06."""
    value: float | None = getattr(scores, name)
    return round(value, 4) + 0.0 if value and name == "r2" else value


def evaluation(scores: Scores) -> list[str]:
    lines = metrics(counted(scores.rows, "row"), score=scores)
    if scores.classes:
        confused = (
            [f"as {each.label}" for each in scores.classes] if len(scores.classes) <= _MOST_CONFUSED else []
        )
        rows = [
            (c.label, c.rows, c.precision, c.recall, *c.predicted[: len(confused)]) for c in scores.classes
        ]
        lines += ["", *table(("class", "rows", "precision", "recall", *confused), rows)]
    if scores.labels:
        header = "target", "yes in", "accuracy", "log loss", "AUC", "precision", "recall"
        each = [(t.name, t.rows, t.accuracy, t.log_loss, t.auc, t.precision, t.recall) for t in scores.labels]
        lines += ["", *table(header, each)]
    if scores.unknown_labels:
        lines += [
            f"{counted(scores.unknown_labels, 'row')} of classes that the model lacks counted as wrong."
        ]
    if scores.importance:
        lines += [
            "",
            *table(("column", "rise in loss when shuffled"), [(i.column, i.rise) for i in scores.importance]),
        ]
    return lines


def scores_object(scores: Scores) -> dict[str, Any]:
    """Scores for --json: the metrics that apply, and the confusion matrix as a list of rows."""
    found = {key: value for key, value in fields(scores).items() if value not in (None, [], {})}
    if scores.classes:
        found["confusion"] = [each.pop("predicted") for each in found["classes"]]
    else:
        del found["unknown_labels"]
    if scores.rmse is not None:
        found.setdefault("r2", None)
    return found


def training(record: Training, members: list[str]) -> list[str]:
    lines = []
    if record.progress and (board := record.progress.leaderboard):
        tried = f"{counted(board.finished + board.pruned, 'trial')} in {record.progress.seconds:.1f} s"
        lines += [*board.table(), "", f"Stopped after {tried}: {STOPS.get(record.stop, record.stop)}."]
        lines += [f"The default recipe, trial 1, has the loss {cell(board.default_loss)}."]
    elif record.progress and record.stop:
        progress = record.progress
        start = "on from earlier weights" if record.continued else "from new weights"
        shapes = " and ".join(
            f"{members.count(m)} x {m}" if len(members) > 1 else m for m in dict.fromkeys(members)
        )
        attempt = f" of attempt {progress.attempt}" if progress.attempt > 1 else ""
        why = STOPS.get(record.stop, record.stop)
        lines += [
            f"Trained {shapes} {start} in {progress.seconds:.1f} s.",
            f"Stopped after {counted(progress.epoch, 'epoch')}{attempt}: {why}.",
        ]
    if record.goal_reached is not None:
        lines[-1] += " Goal reached." if record.goal_reached else " Goal not reached."
    if record.scores and record.baseline:
        title = counted(record.scores.rows, record.scored_on)
        lines += ["", *metrics(title, **{"model": record.scores, "constant guess": record.baseline}), ""]
    return lines + record.remarks


def publication(published: Publication) -> str:
    name = f"{published.network}@{published.version}"
    if published.held_back:
        return f"{name} is kept but not live: {published.held_back}"
    if published.alias:
        return f"{name} is {published.alias}."
    return f"{name} is kept, and no alias has moved. To serve it: neurond promote {name}"


def _lineage(found: Lineage) -> list[str]:
    rows = counted(found.rows, "row") if found.rows else ""
    source = ", ".join(filter(None, [found.file, rows, found.sha256 and f"SHA-256 {found.sha256}"]))
    facts = {
        "Weights of": f"version {found.parent}" if found.parent else "",
        "From": source,
        "Asked for by": found.author,
        "With the token": found.token_name,
        "Release": f"neurond {found.release}",
        "Note": found.note,
    }
    return [f"{title}: {text}" for title, text in facts.items() if text]


def version(found: Version) -> list[str]:
    aliases = f" ({', '.join(found.aliases)})" if found.aliases else ""
    kind = " ".join(
        filter(None, ["automatic" if found.automatic else f"plain {found.members[0]}", found.task])
    )
    lines = [
        f"{found.network}@{found.number}{aliases}: {kind}, {counted(found.parameters, 'parameter')}",
        f"Added by {found.origin} on {cell(found.create_time)}.",
    ]
    if found.lineage:
        lines += _lineage(found.lineage)
    if found.comparison:
        lines += [f"On {counted(found.comparison.rows, 'row')} new to both: {_beside(found.comparison)}."]
    if found.held_back:
        lines += [f"It was held back: {found.held_back}."]
    if found.classes:
        more = ", ..." if len(found.classes) > _MOST_CLASSES else ""
        lines += ["Classes: " + ", ".join(map(cell, found.classes[:_MOST_CLASSES])) + more]
    if found.decision:
        lines += decision_lines(found.decision, scores=found.training is not None)
    lines += ["", *columns(found.columns), ""]
    if found.training:
        settings = ", ".join(f"{name}={value}" for name, value in found.training.settings.items() if value)
        lines += training(found.training, found.members)
        if settings:
            lines.append(f"Settings: {settings}")
    return lines

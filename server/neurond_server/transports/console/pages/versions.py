"""A version's report, a network's history, and two versions compared."""

from neurond.errors import InvalidInputError
from neurond.report.content import gather
from neurond.results import AliasMove, Evaluation, Version
from neurond.results.messages import compare_result, convert, evaluation
from neurond_server.transports.console.drawing import drawn_report
from neurond_server.transports.console.pages.asking import Asked, Shown, chosen_version, noting_problem
from neurond_server.transports.console.pages.networks import way_back
from neurond_server.transports.console.viewer import Viewer

_PAGE_ROWS = 50


def report(viewer: Viewer, asked: Asked) -> Shown:
    network, version = chosen_version(viewer, asked)
    if not version:
        return {"network": network, "version": None}
    name, rows, message = f"{network.name}@{version.number}", asked.rows_to_score(), ""

    def evaluate(reference: str, importance: bool) -> Evaluation:
        with noting_problem() as problem:
            return evaluation(viewer.call("Evaluate", network=reference, importance=importance, **rows))
        raise InvalidInputError(problem.message, "INVALID_INPUT")

    try:
        content = gather(viewer, name, evaluate if rows else None, importance=True, repeatable=True)
    except InvalidInputError as error:
        content, message = gather(viewer, name, None, importance=False, repeatable=False), str(error)
    return {
        "network": network,
        "version": version,
        "versions": content.versions,
        "sections": drawn_report(content),
        "asked": asked,
        "problem": message,
    }


def history(viewer: Viewer, asked: Asked) -> Shown:
    network, version = chosen_version(viewer, asked)
    page = viewer.call("GetHistory", network=network.name, page_size=_PAGE_ROWS, page_token=asked["after"])
    return {
        "network": network,
        "version": version,
        "moves": [convert(each, AliasMove) for each in page.moves],
        "older": page.next_page_token,
        "after": asked["after"],
        "way_back": way_back(page),
    }


def compare(viewer: Viewer, asked: Asked) -> Shown:
    """By default the live version and the newest; or if those are one, that and the one before."""
    network, version = chosen_version(viewer, asked)
    versions = viewer.list_versions(network.name)
    shown: Shown = {"network": network, "version": version, "versions": versions, "asked": asked}
    if len(versions) < 2 or not version:
        return shown
    second = asked.number("second") or versions[0].number
    others = [each for each in (version.number, *(each.number for each in versions)) if each != second]
    names = [f"{network.name}@{number}" for number in (asked.number("first") or others[0], second)]
    pair, result = list(map(viewer.get_version, names)), None
    with noting_problem() as problem:
        if rows := asked.rows_to_score():
            result = compare_result(viewer.call("Compare", first=names[0], second=names[1], **rows))
    return shown | {"pair": pair, "result": result, "problem": problem.message, "changes": _changes(*pair)}


def _changes(*pair: Version) -> list[tuple[str, object, object]]:
    """The columns and settings in which two versions differ. None stands for one that a version lacks."""
    first, second = (
        {f"column {use.name}": f"{use.kind}, {use.role}" for use in each.columns}
        | {
            name: value
            for name, value in (each.training.settings if each.training else {}).items()
            if name != "columns"
        }
        for each in pair
    )
    return [
        (name, first.get(name), second.get(name))
        for name in first | second
        if first.get(name) != second.get(name)
    ]

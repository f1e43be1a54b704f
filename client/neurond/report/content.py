"""Everything that a report shows, fetched with the calls that any client can make."""

from collections.abc import Callable
from dataclasses import dataclass

from neurond.errors import InvalidInputError, NotFoundError
from neurond.report.plane import Plane, sample_plane
from neurond.report.source import Source
from neurond.results import Evaluation, Progress, Scores, Version

_MOST_COMPARED = 3


@dataclass(frozen=True)
class Content:
    version: Version
    versions: list[Version]  # the newest first
    evaluation: Evaluation | None  # on the rows given, if any were
    compared: dict[int, Evaluation | str]  # other versions on those rows, or why they cannot be scored
    history: list[Progress] | None  # None without a job to ask
    plane: Plane | None

    @property
    def kept(self) -> Scores | None:
        return self.version.training.scores if self.version.training else None

    @property
    def scores(self) -> Scores | None:
        return self.evaluation or self.kept


def gather(
    client: Source,
    network: str,
    evaluate: Callable[[str, bool], Evaluation] | None,
    *,
    importance: bool,
    repeatable: bool,
) -> Content:
    """Fetch a report's content.

    `evaluate` scores a version on the caller's rows. Other versions are scored too if the rows can be read
    again, which `repeatable` says.
    """
    version = client.get_version(network)
    versions, history = list(client.list_versions(version.network)), _history(client, version)
    evaluation, compared = None, dict[int, Evaluation | str]()
    if evaluate:  # by number, since an alias may move meanwhile
        evaluation = evaluate(f"{version.network}@{version.number}", importance)
        for other in _versions_to_compare(version, versions) if repeatable else ():
            try:
                compared[other.number] = evaluate(f"{other.network}@{other.number}", False)
            except (InvalidInputError, NotFoundError) as error:
                compared[other.number] = str(error).removeprefix(f"{error.field}: ")
    plane = sample_plane(client, version, evaluation, history or [])
    return Content(version, versions, evaluation, compared, history, plane)


def _same_target(one: Version, other: Version) -> bool:
    """Whether they predict the same thing, so that their scores compare."""
    targets = [each.training.settings.get("target") if each.training else None for each in (one, other)]
    return one.task == other.task and targets[0] == targets[1]


def _versions_to_compare(version: Version, versions: list[Version]) -> list[Version]:
    """The live version, then those with other aliases, then the newest."""
    others = [each for each in versions if each.number != version.number and _same_target(each, version)]
    return sorted(others, key=lambda each: ("live" not in each.aliases, not each.aliases))[:_MOST_COMPARED]


def _history(client: Source, version: Version) -> list[Progress] | None:
    if version.origin not in ("train", "threshold") or not (version.training and version.training.job_id):
        return None
    try:
        job = client.watch(version.training.job_id)
        return [progress for progress in job if progress.rows and not progress.leaderboard]
    except NotFoundError:
        return None

"""Everything that a report shows, fetched with the calls that any client can make."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from neurond.errors import InvalidInputError, NotFoundError
from neurond.report.plane import Plane, survey
from neurond.results import Evaluation, Progress, Scores, Version

if TYPE_CHECKING:
    from neurond import Client

_MOST_RIVALS = 3


@dataclass(frozen=True)
class Subject:
    version: Version
    versions: list[Version]  # the newest first
    evaluation: Evaluation | None  # on the rows given, if any were
    rivals: dict[int, Evaluation | str]  # other versions on those rows, or why they cannot be scored
    history: list[Progress] | None  # None without a job to ask
    plane: Plane | None

    @property
    def kept(self) -> Scores | None:
        return self.version.training.scores if self.version.training else None

    @property
    def scores(self) -> Scores | None:
        return self.evaluation or self.kept


def gather(
    client: "Client",
    network: str,
    evaluate: Callable[[str, bool], Evaluation] | None,
    *,
    importance: bool,
    repeatable: bool,
) -> Subject:
    """`evaluate` scores a version on the caller's rows, more than once only if they are `repeatable`."""
    version = client.get_version(network)
    versions, history = client.list_versions(version.network), _history(client, version)
    evaluation, rivals = None, dict[int, Evaluation | str]()
    if evaluate:  # by number, since an alias may move meanwhile
        evaluation = evaluate(f"{version.network}@{version.number}", importance)
        for rival in _rivals(version, versions) if repeatable else ():
            try:
                rivals[rival.number] = evaluate(f"{rival.network}@{rival.number}", False)
            except (InvalidInputError, NotFoundError) as error:
                rivals[rival.number] = str(error).removeprefix(f"{error.field}: ")
    plane = survey(client, version, evaluation, history or [])
    return Subject(version, versions, evaluation, rivals, history, plane)


def alike(one: Version, other: Version) -> bool:
    """Whether they predict the same thing, so that their scores compare."""
    targets = [each.training.settings.get("target") if each.training else None for each in (one, other)]
    return one.task == other.task and targets[0] == targets[1]


def _rivals(version: Version, versions: list[Version]) -> list[Version]:
    """The live version, then those with other aliases, then the newest."""
    others = [each for each in versions if each.number != version.number and alike(each, version)]
    return sorted(others, key=lambda each: ("live" not in each.aliases, not each.aliases))[:_MOST_RIVALS]


def _history(client: "Client", version: Version) -> list[Progress] | None:
    if version.origin != "train" or not version.training:
        return None
    try:
        job = client.watch(version.training.job_id)
        return [progress for progress in job if progress.rows and not progress.leaderboard]
    except NotFoundError:
        return None

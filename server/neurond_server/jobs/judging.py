"""Takes a job's new version through the gate."""

from collections.abc import Mapping
from dataclasses import replace

from neurond.v1.resources_pb2 import Lineage
from neurond_server.jobs.examination import track_record_of, try_old_version
from neurond_server.jobs.sample import SetAside, reread_for
from neurond_server.jobs.training_data import TrainingData
from neurond_server.models.artifact import Artifact
from neurond_server.models.gate import Trial, can_judge
from neurond_server.models.publishing import Incumbent, Verdict
from neurond_server.tables import Source
from nn_core import Result


class Judge:
    """It sees an automatic network's rows before the training, and the result after it."""

    def __init__(
        self, incumbent: Incumbent, data: TrainingData, sources: Mapping[str, Source], *, automatic: bool
    ) -> None:
        self._incumbent, self._data, self._automatic = incumbent, data, automatic
        old = incumbent.artifact
        self._old = old if automatic and old and old.model.automatic else None
        self._reread = reread_for(self._old, data, sources)
        self._aside: SetAside | None = None

    def set_aside(self, inputs: list[str]) -> int:
        """Keep what is needed of the table, whose columns `inputs` will be learned. Returns its memory."""
        if not self._automatic:
            return 0
        self._aside, self._reread = SetAside.of(self._data.dataset, inputs, self._old, self._reread), {}
        return self._aside.memory

    def judge(self, new: Artifact, result: Result, lineage: Lineage) -> tuple[Artifact, Verdict]:
        """The new version with its track record, and what the gate makes of it."""
        trial, dataset = Trial(), self._data.dataset
        if self._aside:
            new = replace(
                new, track_record=track_record_of(result, dataset, self._data.settings, self._aside)
            )
            if self._old and can_judge(self._old, new.model):
                trial = try_old_version(self._old, result, dataset, self._aside)
                trial.same_scored_rows = (
                    lineage.scored_rows_id == self._incumbent.version.lineage.scored_rows_id
                )
        return new, self._incumbent.judge(new, trial)

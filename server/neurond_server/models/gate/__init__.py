"""The gate: the reasons to think that a new version, or its data, is worse than the one before."""

from neurond_server.models.artifact import Artifact
from neurond_server.models.gate.losses import LossRules
from neurond_server.models.gate.scales import rescaling
from neurond_server.models.gate.tables import TableRules
from neurond_server.models.gate.trial import Trial
from neurond_server.models.messages import weighting
from neurond_server.models.track_record import TrackRecord
from nn_core import Model, Task

__all__ = ["Trial", "can_judge", "reasons_to_hold"]


def reasons_to_hold(old: Artifact, new: Artifact, name: str, trial: Trial) -> list[str]:
    """`name` is what to call the old version. With an empty `trial`, only their records are compared."""
    reasons = list(rescaling(old.model, new.model, trial.lost_names))
    if can_judge(old, new.model) and old.training and new.training:
        before = old.track_record or TrackRecord.from_scores(old.training)
        after = new.track_record or TrackRecord.from_scores(new.training)
        evidence = before, after, trial, name, "MAE" if new.model.head.task is Task.REGRESSION else "log loss"
        table, losses = TableRules(*evidence), LossRules(*evidence)
        if not new.training.continued:  # a warm start may be given only the rows that are new
            reasons += table.rows_gone()
        reasons += [
            *table.shares_jumped(),
            *table.yeses_jumped(),
            *table.targets_moved(),
            *table.columns_lost(),
        ]
        if weighting(old.training.overrides) == weighting(new.training.overrides):
            reasons += [*losses.data_changed(), *losses.worse()]
            reasons += losses.other_units(has_other_reasons=bool(reasons))
    return reasons


def can_judge(old: Artifact, new: Model) -> bool:
    """Whether both are automatic models of the same thing."""
    heads = old.model.head, new.head
    same = len({(head.task, len(head.outputs), frozenset(head.targets)) for head in heads}) == 1
    return same and old.model.automatic and new.automatic

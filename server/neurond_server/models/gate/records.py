"""The gate's rules that need only two versions' descriptions, and so hold for every kind of network."""

from collections.abc import Iterator

from neurond.v1.resources_pb2 import Version

_LEAST_LEAD = 0.005  # over a constant guess


def threshold_objections(old: Version, new: Version) -> Iterator[str]:
    if new.decision.shortfall:
        yield f"it misses its goal, since {new.decision.shortfall}"
    # A training drops a threshold only when told to. A file may simply be older than the choice.
    if new.origin == "load" and old.HasField("decision") and not new.HasField("decision"):
        yield f"it has no threshold, and version {old.number} has one"


def fell_to_guessing(old: Version, new: Version) -> bool:
    """Whether the old version clearly beat a constant guess, and the new one does not."""
    scored = new.training.HasField("scores")
    return scored and _beats_guessing(old, sigmas=2) and not _beats_guessing(new, sigmas=0)


def _beats_guessing(version: Version, sigmas: float) -> bool:
    training = version.training
    scores, guess = training.scores, training.baseline
    loss, guess_loss = scores.log_loss + scores.rmse, guess.log_loss + guess.rmse  # one of each is unset
    if version.automatic and (errors := scores.standard_errors):
        error = errors.get("log_loss", 0) + errors.get("rmse", 0)
        return loss + sigmas * error < (1 - _LEAST_LEAD) * guess_loss
    # Plain networks and older versions are scored on the rows that chose their best epoch, which flatters.
    margin = min(0.2, _LEAST_LEAD + 4 / max(scores.rows, 1)) if training.held_out else _LEAST_LEAD
    # A plain network's outputs need not be probabilities, so its accuracy counts as well.
    return loss < (1 - margin) * guess_loss or scores.accuracy > guess.accuracy + 2 * margin

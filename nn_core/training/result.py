"""What a finished training hands back."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nn_core.data.columns import Doubles, Label
from nn_core.data.vocabulary import NULL_WORDS
from nn_core.errors import listed
from nn_core.evaluation.comparison import Estimate
from nn_core.evaluation.scores import Answered, Scores, answered, constant_guess, score
from nn_core.evaluation.thresholds import with_decision
from nn_core.evaluation.tradeoff import best_decision
from nn_core.evaluation.uncertainty import row_terms, standard_errors
from nn_core.kernels.layout import Indices
from nn_core.model.decision import Curve, Goal
from nn_core.model.model import Model
from nn_core.model.outputs import decide
from nn_core.training.curves import scored_curves
from nn_core.training.dataset import Prepared
from nn_core.training.progress import Progress, Stop


@dataclass(frozen=True)
class Result:
    model: Model
    stop: Stop
    goal_reached: bool | None  # None where no goal was set
    continued: bool  # whether it began from trained or given weights
    progress: Progress  # at the end, with the kept weights' validation loss
    scores: Scores
    baseline: Scores  # of a constant guess, on the same rows
    scored_rows: Indices  # those rows, as indices into the validation table if any, else the training table
    row_losses: Doubles  # each one's log loss, or its squared error as a mean over the targets; unweighted
    held_out: bool  # whether those rows were kept from the networks that scored them
    later_rows: bool  # whether they are also later than all that those networks learned from
    settings: Mapping[str, Any]  # every choice, whether given or made
    ignored: Mapping[str, str] = field(default_factory=dict)  # columns left out, and why
    remarks: tuple[str, ...] = ()
    curves: tuple[Curve, ...] = field(default=(), repr=False)  # of the scored rows, for each of two classes

    def model_for(self, goal: Goal, positive: Label) -> Model | None:
        """The model with its own threshold for an inherited goal. None if its classes allow no threshold."""
        side = self.model.head.vocabulary.find(positive)
        if side < 0 or not self.curves:
            return None
        return with_decision(self.model, best_decision(self.curves[side], side, goal))


def score_with_baseline(
    data: Prepared, rows: Indices, answer: Callable[[slice], Doubles], clusters: Indices | None
) -> dict[str, Any]:
    """The fields of a Result that hold scores, given the answers to slices of the scored `rows`.

    Held-out rows come with their `clusters`, and get standard errors.
    """
    scored, known = data.validation or data, data.rows
    if data.times is not None:  # a guess cannot know the future either
        known = np.setdiff1d(known, rows, assume_unique=True)
    guess = constant_guess(data.head, data.truth[known], data.weights_of(known))
    truth, weights = scored.truth[rows], scored.weights_of(rows)
    guesses, parts = np.broadcast_to(guess, (len(rows), len(guess))), []
    two_classes = []

    def blocks() -> Iterator[Answered]:
        for block in answered(data.head, answer, truth, weights):
            parts.append(row_terms(data.head, block))
            if len(data.head.classes) == 2:
                two_classes.append(decide(block.outputs, data.head).probabilities)
            yield block

    scores, terms = score(data.head, blocks()), np.concatenate(parts)
    design_effect, curves = 1.0, tuple[Curve, ...]()
    if clusters is not None:
        scores = replace(scores, standard_errors=standard_errors(data.head, terms, truth, weights, clusters))
    if two_classes:
        if (error := scores.standard_errors.get("accuracy")) and np.ptp(terms[:, 1]):
            design_effect = (error / Estimate.mean(terms[:, 1], weights).error) ** 2
        answers = np.concatenate(two_classes)
        curves = scored_curves(
            data, rows, answers, held_out=clusters is not None, design_effect=design_effect
        )
    return {
        "curves": curves,
        "scores": scores,
        "baseline": score(data.head, answered(data.head, lambda part: guesses[part], truth, weights)),
        "scored_rows": rows,
        "row_losses": terms[:, 0].copy(),
        "held_out": clusters is not None,
        "later_rows": data.times is not None,
    }


def remarks_on(data: Prepared) -> list[str]:
    remarks = []
    if data.blank:
        remarks.append(f"Left out {data.blank:,} {'row' if data.blank == 1 else 'rows'} with no target.")
    if data.ungrouped:
        remarks.append(
            f"Rows with no group, of which there are {data.ungrouped:,}, were held out one by one."
        )
    if doubtful := [label for label in data.head.classes if str(label).lower() in NULL_WORDS]:
        remarks.append(
            f"Learned {listed(doubtful)} as a class. If that means unknown, leave those cells empty."
        )
    return remarks

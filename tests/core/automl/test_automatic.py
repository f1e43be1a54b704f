"""The automatic path: what it makes of odd tables, and how it bins and blends."""

from dataclasses import replace
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from nn_core import Dataset, InputError, Settings, Stop, create, evaluate, train
from nn_core.api import train_on
from nn_core.automl import automatic, members
from nn_core.automl.blending import HeldOut, families_of
from nn_core.automl.members import Trained
from nn_core.automl.plans import MemberPlan
from nn_core.automl.problem import Problem
from nn_core.features.selection import choose_features
from nn_core.model.outputs import OutputHead, Task
from nn_core.networks.binning import coarse_embeddings, fine_embeddings
from nn_core.training.dataset import Prepared
from nn_core.training.progress import Monitor
from support.core import BRIEF, blobs, customers, same_weights

# Only NumPy's kind: the garbage collector may warn here of what another test left open.
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

X = np.random.default_rng(0).normal(size=(400, 3))
Y = 3 * X[:, 0]
COUNT = np.arange(400)


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        *((name, COUNT + 1, True) for name in ("id", "CUSTOMERID", "RowNumber", "#", "S.No.", "rownames")),
        ("order_id", np.r_[7 * COUNT[:-2], 7, np.nan], True),
        ("store_id", COUNT % 50, False),
        ("paid", 7 * COUNT, False),
        ("day", COUNT, False),
    ],
)
def test_row_ids_are_left_out_unless_forced(name, values, is_id):
    assert (name in choose_features({name: values})[1]) is is_id
    assert not choose_features({name: values}, [name])[1]


def test_doubtful_scores_come_with_a_caution():
    assert not train(X, Y, **BRIEF | {"members": 6}).remarks
    (counter,) = train({"x": X[:50, 1], "n": COUNT[:50]}, Y[:50], **BRIEF).remarks
    assert "count the rows: 'n'" in counter


def test_a_row_without_weight_cannot_spoil_the_targets_scale():
    data = Dataset(X, np.r_[1e9, Y[1:]], weights=COUNT > 0)
    assert train(data, **BRIEF).scores.r2 > 0.8


def test_weights_too_small_for_32_bits_count_as_none():
    assert train(Dataset(X, Y, weights=np.where(COUNT < 5, 1, 1e-60)), **BRIEF).scores.rows <= 5


@pytest.mark.parametrize("scale", [1e-200, 1, 1e300])
def test_inputs_of_any_size_are_learned_beside_the_largest_floats(scale):
    x = X * scale
    x[:2, 1] = 1.7e308, -1.7e308
    assert train(x, Y, **BRIEF).scores.r2 > 0.8


@pytest.mark.parametrize(
    ("scale", "complaint"),
    [(0, "0 in every row"), (1e-200, "too small"), (1e307, "row 1 holds .* too large")],
)
def test_targets_whose_squares_fit_no_float_are_refused(scale, complaint):
    with pytest.raises(InputError, match=complaint):
        train(X, Y * scale, task="regression")


def test_a_constant_truth_has_no_r2():
    assert evaluate(create("3,1"), X, np.full(400, 0.1)).r2 is None


def test_a_trend_and_a_weekly_cycle_hold_a_little_past_the_training_dates():
    days = np.datetime64("2024-01-01") + COUNT[:214]
    sales = 0.1 * COUNT[:214] + 10 * (COUNT[:214] % 7 >= 5)
    model = train({"day": days[:200]}, sales[:200], members=2).model
    assert evaluate(model, {"day": days[200:]}, sales[200:]).rmse < 1.5


@pytest.mark.parametrize("members", [1, 2, 5])
def test_the_reported_settings_give_the_same_model_again(members):
    first = train(*customers(), **BRIEF | {"members": members})
    assert same_weights(train(*customers(), **first.settings).model, first.model)
    assert sum(first.model.blend) == pytest.approx(1)


def test_a_run_cancelled_at_once_still_gives_a_model():
    monitor = Monitor()
    monitor.cancel()
    result = train_on(Dataset(*blobs()), None, None, {}, monitor)
    assert result.stop is Stop.CANCELLED and len(result.model.classify(blobs()[0]).labels) == 120


@pytest.mark.parametrize(("floor", "share"), [(-0.1, 1), (1.5, 1), (0, -1), (0, 0)])
def test_a_model_cannot_hold_what_would_give_no_probabilities(models, floor, share):
    model = models["classification"][0]
    with pytest.raises(InputError, match="do not fit"):
        replace(
            model, head=msgspec.structs.replace(model.head, floor=floor), blend=(share,) * len(model.blend)
        )


def test_bins_skip_flags_and_keep_each_of_a_few_values():
    (only,) = coarse_embeddings(np.column_stack([COUNT % 2, COUNT % 5]).astype(np.float32))
    assert (only.column, only.knots) == (1, (0, 1, 2, 3, 4))


def test_a_common_value_does_not_swallow_the_bins():
    (only,) = coarse_embeddings(np.r_[np.zeros(4000), COUNT].astype(np.float32)[:, None])
    assert only.rows >= 10 and (only.knots[0], only.knots[-1]) == (0, 399)


def test_recurring_values_get_stretches_that_meet():
    sample = np.column_stack([np.arange(4000) % 140, np.arange(4000)]).astype(np.float32)
    *stretches, whole = fine_embeddings(sample)
    assert [each.column for each in (*stretches, whole)] == [0, 0, 0, 1]
    assert [knot for each in stretches for knot in each.knots[1:]] == list(range(1, 140))


def blended(head, x, y, layers, slopes):
    """Blend families of one network each, whose last output is a slope times the input."""
    outputs = len(head.classes) or 1
    models = [create(layers, weights=[([[0], [slope]][-outputs:], [0] * outputs)]) for slope in slopes]
    data = Prepared.of(Dataset(x[:, None], y), models[0].encoder, head)
    split = data.subset(), data.subset()
    members = [MemberPlan(model.architecture, Settings(), split, index) for index, model in enumerate(models)]
    families = families_of(members, [Trained(model.network, np.empty(0)) for model in models], data)
    found = HeldOut(families).scorer.blend(families)
    return found.weights, [family.temperature for family in found.families]


@pytest.mark.parametrize(
    ("slopes", "shares"), [((3, 0), [1, 0]), ((2, 6), [0.75, 0.25]), ((1, 1), [0.5, 0.5])]
)
def test_families_are_weighted_by_what_they_add(slopes, shares):
    assert blended(OutputHead(Task.REGRESSION, outputs=("y",)), X[:, 0], Y, "1,1", slopes)[0] == shares


@pytest.mark.parametrize("slope", [1.3, 3])
def test_calibration_corrects_timid_and_bold_members(slope):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    y = (rng.logistic(size=len(x)) < 2 * x).astype(int)
    _, (temperature,) = blended(OutputHead(Task.CLASSIFICATION, classes=(0, 1)), x, y, "1,2:softmax", [slope])
    assert slope / temperature == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize(("spent", "left"), [(100, 900), (2000, 500)])
def test_preparing_counts_against_the_time_limit(spent, left, monkeypatch):
    limits, run_together = set(), members.run_together

    def noting_limits(trainers, report):
        limits.update(each.time_limit for each in trainers)
        return run_together(trainers, report)

    monkeypatch.setattr(members, "run_together", noting_limits)
    monkeypatch.setattr(automatic, "time", SimpleNamespace(perf_counter=iter([0, spent]).__next__))
    train(*blobs(), time_limit=1000, epochs=1)
    assert limits == {left}


@pytest.mark.parametrize(
    ("first", "last", "unit", "copies", "knots"),
    [
        ("2024-01-01", "2024-04-01", "D", 10, ["2024-01-31", "2024-02-01", "2024-02-29", "2024-03-01"]),
        ("1969-11-20", "1970-01-20", "D", 10, ["1969-11-30", "1969-12-01", "1969-12-31", "1970-01-01"]),
        ("2024-01-01", "2024-02-01", "h", 1, []),  # one month
        ("2024-01-20", "2024-02-10", "D", 10, []),  # few enough for the usual bins
        ("2010-01", "2024-01", "M", 100, []),  # a date for each month
        ("2010-01-01", "2024-01-01", "D", 1, []),  # too few rows in a month
    ],
)
def test_a_date_has_a_narrow_bin_at_each_turn_of_the_month(first, last, unit, copies, knots):
    dates = np.arange(first, last, dtype=f"datetime64[{unit}]").repeat(copies).astype("datetime64[s]")
    source = Dataset({"sold": dates}, np.arange(len(dates)) % 7 / 7)
    problem = Problem.of(source, Task.REGRESSION, {})
    source.inputs.clear()  # as a server does before a search plans its trials
    x = problem.data.examples.x[problem.data.rows]
    usual = fine_embeddings(problem.encoder.without_rounding(x, range(x.shape[1])))
    bins = problem.plan({"loss": "squared_error"}).members[0].architecture.embeddings
    found = [knot for each in bins if each not in usual for knot in each.knots]
    expected = problem.encoder.encode({"sold": np.array(knots, "datetime64[s]")}).x[:, 0]
    assert found == expected.tolist()

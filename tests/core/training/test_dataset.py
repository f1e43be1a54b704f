"""Tasks, weights, and which rows are held out."""

import numpy as np
import pytest

from nn_core import Dataset, InputError, Task, create, train
from nn_core.data.columns import as_table
from nn_core.model.targets import infer_task
from nn_core.training.plain import prepare
from support.core import BRIEF, blobs

X, Y = blobs(300)
DAYS = np.datetime64("2024-01-01") + np.arange(300) * 7 % 30


def folds(count=3, x=X, y=Y, **extras):
    """Each fold's training rows and validation rows."""
    _, data = prepare(create("4,3"), Dataset(x, y, **extras), None)
    splits = [data.by_time(0.1)] if "times" in extras else data.folds(count, 0.1, seed=0)
    return [(training.rows, held.rows) for training, held in splits]


@pytest.mark.parametrize(
    ("targets", "task"),
    [
        (["a", "b"], Task.CLASSIFICATION),
        ([True, False], Task.CLASSIFICATION),
        ([0.0, 1.0, None], Task.CLASSIFICATION),
        (list(range(12)) * 5, Task.CLASSIFICATION),
        (np.eye(3), Task.CLASSIFICATION),
        ([0.5, 1.5] * 9, Task.REGRESSION),
        (list(range(100)), Task.REGRESSION),
        (list(range(100, 5000, 100)) * 5, Task.REGRESSION),
        ({"a": [0, 1], "b": [1, 0]}, Task.MULTILABEL),
        ({"a": [0, 2], "b": [1, 0]}, Task.REGRESSION),
    ],
)
def test_the_task_is_inferred(targets, task):
    assert infer_task(as_table(targets), {}) is task


def test_folds_are_disjoint_and_hold_a_share_of_every_class():
    splits = folds(10)
    assert sorted(np.concatenate([held for _, held in splits])) == list(range(300))
    for training, held in splits:
        assert sorted([*training, *held]) == list(range(300))
        assert np.bincount(Y[held]) == pytest.approx([10, 10, 10], abs=2)


def test_appended_rows_leave_the_earlier_split_alone():
    (_, before), (_, after) = folds(1, X[:200], Y[:200])[0], folds(1)[0]
    assert before.tolist() == after[after < 200].tolist()


def test_the_only_row_of_a_class_is_trained_on():
    assert all(0 in training and len(held) for training, held in folds(10, X[:5], [2, 0, 0, 1, 1]))


@pytest.mark.parametrize(
    "groups", [np.arange(300) // 7, np.arange(300) % 2, np.repeat(list("abcde"), 60), DAYS], ids=range(4)
)
@pytest.mark.parametrize("count", [1, 4])
def test_a_group_is_never_on_both_sides(groups, count):
    for training, held in folds(count, groups=groups):
        assert len(held) and len(training) and not set(groups[training]) & set(groups[held])


def test_rows_with_no_group_are_not_one_group():
    groups = np.where(np.arange(300) < 60, np.arange(300) // 3, np.nan)
    for training, held in folds(groups=groups):
        assert 15 <= len(held) <= 45 and not set(groups[training].tolist()) & set(groups[held].tolist())
    assert "there are 240" in train(Dataset(X, Y, groups=groups), **BRIEF).remarks[0]


@pytest.mark.parametrize("times", [DAYS, -np.arange(300.0), np.arange(300) > 295], ids=range(3))
def test_the_latest_rows_are_held_out(times):
    for training, held in folds(times=times):
        assert times[training].max() < times[held].min() and len(held) <= 30


def test_a_second_set_is_the_only_one_held_out():
    for training, held in folds(validation=Dataset(X[:9], Y[:9])):
        assert (len(training), len(held)) == (300, 9)


@pytest.mark.parametrize("extras", [{"groups": np.arange(300) // 9}, {"times": DAYS}], ids=list)
def test_groups_and_times_make_a_plain_network_validate(extras):
    assert train(Dataset(X, Y, **extras), model=create("4,3"), epochs=1).held_out


@pytest.mark.parametrize(
    ("extras", "share"),
    [
        ({}, 0.1),
        ({"weights": [1] * 9 + [3]}, 0.25),
        ({"class_weights": {"1": 27}}, 0.75),
        ({"class_weights": "balanced"}, 0.5),
    ],
)
def test_weights_move_the_answer(extras, share):
    data = Dataset([[0]] * 10, [0] * 9 + [1], **extras)
    model = train(data, model=create("1,1:sigmoid"), optimizer="sgd", learning_rate=1, epochs=300).model
    assert model.predict([[0]]).item() == pytest.approx(share, abs=1e-3)


def test_rows_without_a_target_are_left_out_and_counted():
    result = train(X, np.where(np.arange(300) < 5, np.nan, Y), model=create("4,3"), epochs=1)
    assert result.progress.rows == 295 and result.remarks == ("Left out 5 rows with no target.",)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"inputs": X[:0], "targets": Y[:0]}, "nothing to learn"),
        ({"targets": None}, "^target"),
        ({"targets": Y[:5]}, "as many targets"),
        ({"targets": Y * 0}, "two classes"),
        ({"targets": Y * np.nan}, "no row has a target"),
        ({"targets": np.where(Y, Y, np.inf)}, "row 1 is infinite"),
        ({"targets": DAYS}, "does not hold numbers"),
        ({"weights": Y * 0}, "weight zero"),
        ({"weights": Y - 1}, "row 1 has the weight -1"),
        ({"weights": Y * np.nan}, "row 1 has no weight"),
        ({"weights": DAYS}, "^weights"),
        ({"weights": [1]}, "^weights"),
        ({"class_weights": {9: 1}}, "not one of"),
        ({"class_weights": {0: -1}}, "0 or more"),
        ({"class_weights": "even"}, "balanced"),
        ({"groups": Y * 0}, "too few"),
        ({"groups": X}, "^groups"),
        ({"times": Y * np.nan}, "row 1 has no time"),
        ({"times": Y.astype(str)}, "dates or numbers"),
        ({"times": DAYS, "groups": Y}, "one way"),
        ({"validation": Dataset(X, Y + 1)}, "^validation.*class '3'"),
    ],
)
def test_bad_data_is_refused(changes, complaint):
    with pytest.raises(InputError, match=complaint):
        train(Dataset(**{"inputs": X, "targets": Y} | changes), **BRIEF)


def test_an_infinite_label_is_not_a_class():
    with pytest.raises(InputError, match="infinite"):
        train(X, np.where(Y, Y, np.inf), task="classification", **BRIEF)

"""Reported scores against those of fresh rows."""

import numpy as np
import pytest
from sklearn import metrics

from nn_core import Dataset, InputError, create, evaluate, train
from nn_core.automl.date_order import ordering_column
from nn_core.automl.problem import Problem
from nn_core.automl.wild_targets import wild_rows
from nn_core.data.columns import as_table
from nn_core.features.selection import choose_features
from nn_core.tuning import tune
from support.core import BRIEF

SMALL = {"members": 2, "hidden": (16,), "epochs": 20}
X = np.random.default_rng(0).normal(size=(600, 4))
NOISE = np.random.default_rng(1).normal(size=600)
DAYS = np.datetime64("2022-01-01") + np.arange(600)


def test_copies_cannot_make_noise_look_learned():
    assert train(np.tile(X[:200], (3, 1)), np.tile(NOISE[:200], 3), members=2).scores.r2 < 0.1


def test_copies_of_a_text_cannot_make_noise_look_learned():
    texts = np.tile([f"note{row} about item{row}" for row in range(200)], 3)
    data = Dataset({"text": texts}, np.tile(NOISE[:200], 3), texts=frozenset({"text"}))
    assert train(data, **SMALL).scores.r2 < 0.1


def test_a_rows_fold_says_nothing_of_its_target():
    x = np.repeat(np.random.default_rng(0).normal(size=(400, 3)), 2, axis=0)
    data = Problem.of(Dataset(x, np.arange(800) % 20 == 0), None, {}).data  # a tenth of the pairs disagree
    for training, held_out in data.folds(3, 0.2, 0):
        assert not set(training.rows // 2) & set(held_out.rows // 2)


def test_inputs_that_simply_recur_are_learned():
    bits = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (25, 1))
    assert train(bits, bits[:, 0] ^ bits[:, 1], members=2).scores.accuracy == 1


def test_a_level_that_a_member_never_saw_is_unknown_to_it():
    shops = np.array([f"shop {row // 100}" for row in range(600)])
    result = train(Dataset({"shop": shops, "x": X[:, 0]}, NOISE, groups=shops), **SMALL | {"members": 1})
    unseen, unknown = result.model.predict({"shop": [shops[result.scored_rows[0]], "new"], "x": [0, 0]})
    assert unseen == unknown


@pytest.mark.slow
def test_choices_do_not_flatter_sixty_rows():
    ratios = []
    for rng in map(np.random.default_rng, range(15)):
        x, y = rng.normal(size=(2060, 5)), rng.integers(2, size=2060)
        result = train(x[:60], y[:60])
        ratios.append(result.scores.loss / evaluate(result.model, x[60:], y[60:]).loss)
    assert 0.95 < np.mean(ratios) < 1.2


@pytest.mark.slow
def test_tuning_does_not_flatter_sixty_rows(monkeypatch):
    monkeypatch.setenv("NEUROND_THREADS", "1")  # so that trials come in one order
    ratios = []
    for rng in map(np.random.default_rng, range(24)):
        x, y = rng.normal(size=(3060, 5)), rng.normal(size=3060)
        y[:60] /= np.sqrt(np.mean(y[:60] ** 2))  # as noisy as the rest
        result = tune(x[:60], y[:60], trials=8, epochs=20)
        ratios.append(result.scores.rmse / evaluate(result.model, x[60:], y[60:]).rmse)
    assert 0.97 < np.mean(ratios) < 1.1


def test_date_order_is_found_overall_and_within_groups_but_not_by_chance():
    shop, rng = np.arange(600) % 200, np.random.default_rng(0)
    interleaved = DAYS[rng.integers(500, size=200)[shop] + np.arange(600) // 200]
    for days in (DAYS, DAYS[::-1], np.tile(DAYS[:12], 50), interleaved):
        assert ordering_column({"shop": shop, "day": days}) == "day"
        for rows in (30, 100, 600) * 10:
            assert ordering_column({"shop": shop[:rows], "day": rng.permutation(days)[:rows]}) is None


@pytest.mark.parametrize("fit", [train, lambda *a, **k: tune(*a, trials=3, **k)], ids=["train", "tune"])
def test_dated_rows_are_scored_on_the_latest_and_then_learned(fit):
    table, y = {"day": DAYS, "x": X[:, 0]}, 10.0 * (np.arange(600) >= 500) + NOISE / 10
    result = fit(table, y, **SMALL)
    assert result.later_rows and result.scored_rows.min() == 480 and result.scores.rmse > 5
    assert result.model.predict({"day": DAYS[-30:], "x": X[:30, 0]}).min() > 8
    assert not fit(table, y, backtest=False, **SMALL).later_rows


def test_a_wild_target_is_named_and_harmless():
    result = train(X, np.where(np.arange(600) == 41, 999_999, 200 + 20 * X[:, 0]), **SMALL)
    assert "row 42 (999999)" in result.remarks[0] and result.scores.r2 > 0.9


@pytest.mark.parametrize("seed", range(10))
def test_a_long_tail_is_not_wild(seed):
    rng = np.random.default_rng(seed)
    tails = rng.lognormal(0, 2, 2000), rng.pareto(1, 2000), rng.pareto(1.5, 2000) * (rng.random(2000) < 0.05)
    assert not len(wild_rows(np.column_stack(tails), {}))


def test_a_column_that_decides_the_target_is_named():
    table = {"a": X[:, 0], "refund": np.where(NOISE > 1, X[:, 1], np.nan)}
    (remark,) = train(table, NOISE > 1, **BRIEF).remarks
    assert "decide the target: 'refund'." in remark


@pytest.mark.parametrize("name", ["0", "__index_level_0__"])
def test_a_frames_index_is_no_input(name):
    assert list(choose_features(as_table({name: np.argsort(NOISE), "a": NOISE}))[1]) == [name]


def test_weights_count_in_every_score():
    y, weights = X[:, 0] + NOISE > 0, np.exp(X[:, 1])
    result = train(Dataset(X, y, weights), model=create("4,2:softmax"), epochs=5)
    chances, scores = result.model.predict(X)[:, 1], result.scores
    expected = [
        metrics.roc_auc_score(y, chances, sample_weight=weights),
        metrics.precision_score(y, chances > 0.5, sample_weight=weights),
        metrics.recall_score(y, chances > 0.5, sample_weight=weights),
    ]
    assert [scores.auc, scores.classes[1].precision, scores.classes[1].recall] == pytest.approx(expected)


def test_the_standard_error_is_that_of_the_rows_mean_loss():
    result = train(X, NOISE > 0, **BRIEF)
    expected = result.row_losses.std(ddof=1) / len(result.row_losses) ** 0.5
    assert result.scores.standard_errors["log_loss"] == pytest.approx(expected)


def test_a_warm_start_refuses_another_shape():
    with pytest.raises(InputError, match=r"^hidden"):
        train(X, NOISE, model=train(X, NOISE, **BRIEF).model, hidden=(8,))


def test_validation_rows_that_copy_training_rows_are_not_scored():
    result = train(Dataset(X[:300], NOISE[:300], validation=Dataset(X[200:], NOISE[200:])), **SMALL)
    assert result.scored_rows.tolist() == list(range(100, 400))
    assert "Left out 100 validation rows" in result.remarks[-1]
    bits = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (25, 1))
    recurring = train(Dataset(bits, bits[:, 0], validation=Dataset(bits[:8], bits[:8, 0])), **SMALL)
    assert (recurring.scores.rows, recurring.remarks) == (8, ())


def test_validation_texts_are_copies_by_their_words():
    texts = np.array([f"the w{row % 29} was w{row % 31} and so on" for row in range(600)])
    tables = [({"text": texts[part]}, np.arange(600)[part] % 2) for part in (slice(300), slice(250, None))]
    result = train(Dataset(*tables[0], validation=Dataset(*tables[1]), texts=frozenset({"text"})), **SMALL)
    assert result.scored_rows.tolist() == list(range(50, 350))


def test_a_validation_tables_weights_count():
    wrong = X[300:, 0] < 0
    validation = Dataset(X[300:], X[300:, 0] + 5 * wrong, weights=np.where(wrong, 1e-9, 1))
    assert train(Dataset(X[:300], X[:300, 0], validation=validation), **SMALL).scores.rmse < 0.3

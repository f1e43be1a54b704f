"""Training a plain network: targets, orders, stop rules, progress, restarts and divergence."""

import numpy as np
import pytest

from nn_core import Dataset, DivergedError, InputError, Stop, Task, create, evaluate, train
from support.core import AND, BITS, OR, XOR, blobs, fit, same_weights, weights_of

PER_ROW = {"optimizer": "sgd", "batch_size": 1, "loss": "squared_error", "learning_rate": 0.01}
HOPELESS = {"target_error": 0.01, "epochs": 5}  # for a lone neuron on XOR


def reports(layers, x, y, **settings):
    heard = []
    fit(layers, x, y, on_progress=heard.append, **settings)
    return heard


@pytest.mark.parametrize(
    ("last", "targets"),
    [
        ("1:sigmoid", XOR),
        ("1:sigmoid", [False, True, True, False]),
        ("1:sigmoid", ["no", "yes", "yes", "no"]),
        ("1:tanh", [-1, 1, 1, -1]),
        ("3:softmax", ["cat", "dog", "eel", "cat"]),
        ("3:softmax", [10, 20, 30, 10]),
        ("5:softmax", [0, 4, 4, 2]),
    ],
)
def test_labels_come_back_as_given(last, targets):
    labels = fit(f"2,8:tanh,{last}", BITS, targets, epochs=3000).model.classify(BITS).labels
    assert repr(labels) == repr(targets)


def test_one_hot_rows_train_as_their_indices_do():
    x, y = blobs()
    assert same_weights(*(fit("4,3:softmax", x, each, epochs=2).model for each in (y, np.eye(3)[y])))


def test_targets_may_be_vectors():
    targets = np.array(BITS) @ [[1, 2, 3], [-1, 0.5, 0]]
    model = fit("2,3", BITS, targets, epochs=2000, learning_rate=0.02).model
    assert model.head.task is Task.REGRESSION
    assert model.predict(BITS) == pytest.approx(targets, abs=0.01)


def test_training_on_takes_some_of_the_classes_but_no_new_one():
    model = fit("2,3:softmax", BITS, ["a", "b", "c", "a"], epochs=1).model
    result = train(BITS, ["c"] * 4, model=model, epochs=1)
    assert result.continued and result.model.head.classes == ("a", "b", "c")
    with pytest.raises(InputError, match="new class 'd'"):
        train(BITS, ["d"] * 4, model=model)


@pytest.mark.parametrize(
    ("layers", "settings", "complaint"),
    [
        ("2,2:step,1:sigmoid", {}, "no slope"),
        ("2,2,1:step", {}, "no slope"),
        ("2,1:step", {"optimizer": "adamw"}, "perceptron rule"),
        ("2,1", {"loss": "cross_entropy"}, "needs probabilities"),
        ("3,1", {}, "takes 3 inputs, not 2"),
        ("2,3", {"task": "regression"}, "needs 3 targets"),
        ("2,1", {"task": "ranking"}, "^task"),
        ("2,1", {"patience": 3}, "needs validation rows"),
        ("2,1", {"members": 3}, "no such setting"),
        ("2,1", {"order": "sorted"}, "^order"),
        ("2,1", {"learning_rate": 0}, "above 0"),
        ("2,1", {"learning_rate": np.nan}, "^learning_rate"),
        ("2,1", {"dropout": 1}, "below 1"),
        ("2,1", {"epochs": 1.5}, "whole number"),
        ("2,1", {"epochs": None}, "whole number"),
    ],
)
def test_what_cannot_work_is_refused(layers, settings, complaint):
    with pytest.raises(InputError, match=complaint):
        fit(layers, BITS, XOR, **settings)


def test_cross_entropy_refuses_targets_that_are_not_probabilities():
    with pytest.raises(InputError, match="from 0 to 1"):
        fit("2,1:sigmoid", BITS, [0.5, 2, 3, 4], loss="cross_entropy")


def rows_taken(**settings):
    """The rows of each of two epochs, in the order in which they were learned."""
    x = np.arange(20)[:, None]
    heard = reports("1,1:tanh", x, x / 20, epochs=2, report_rows=1, **PER_ROW, **settings)
    return np.reshape([report.latest.inputs for report in heard], (2, 20)).tolist()


def test_orders():
    every = list(range(20))
    assert rows_taken(order="sequential") == [every, every]
    first, second = rows_taken()
    assert sorted(first) == sorted(second) == every != first != second
    assert rows_taken(seed=1) != rows_taken() == [first, second]
    assert 5 < len(set(rows_taken(order="random")[0])) < 20


@pytest.mark.parametrize(
    ("rules", "stop", "rows"),
    [
        ({}, Stop.EPOCHS, 400),
        ({"epochs": 3, "max_rows": 100}, Stop.EPOCHS, 12),
        ({"epochs": 3, "max_rows": 7}, Stop.MAX_ROWS, 7),
    ],
)
def test_the_nearest_cap_ends_the_run(rules, stop, rows):
    result = fit("2,1", BITS, XOR, **rules)
    assert (result.stop, result.progress.rows, result.goal_reached) == (stop, rows, None)


def test_a_time_limit_covers_all_attempts():
    result = fit("2,1", BITS, XOR, time_limit=0.05, restarts=10**9, **HOPELESS)
    assert (result.stop, result.goal_reached) == (Stop.TIME_LIMIT, False)


def test_the_target_error_ends_the_first_epoch_that_meets_it():
    *earlier, last = reports("2,1:sigmoid", BITS, OR, target_error=0.3, report_epochs=1, learning_rate=0.05)
    assert last.loss <= 0.3 < min(report.loss for report in earlier)


def test_a_streak_counts_rows_at_full_rolling_accuracy():
    heard = reports("2,1:step", BITS, AND, streak=30, window=10, report_rows=1)
    correct = [report.latest.correct for report in heard]
    assert correct[-40:] == [False] + [True] * 39  # ten fill the window, and the tenth starts the streak
    for rows, report in enumerate(heard, 1):
        assert report.rolling_accuracy == pytest.approx(np.mean(correct[:rows][-10:]))


def test_early_stopping_keeps_the_weights_that_it_reports():
    heard, held_out = [], blobs(seed=1)
    data = Dataset(*blobs(30), validation=Dataset(*held_out))
    settings = {"patience": 5, "epochs": 1000, "learning_rate": 0.02, "report_epochs": 1}
    result = train(data, model=create("4,64,3:softmax"), on_progress=heard.append, **settings)
    losses = [report.validation_loss for report in heard]
    assert result.stop is Stop.NO_IMPROVEMENT and np.argmin(losses) == len(losses) - 6
    assert result.progress.validation_loss == min(losses)
    assert evaluate(result.model, *held_out) == result.scores
    assert result.scores.log_loss == pytest.approx(min(losses), rel=1e-5)


def test_the_callback_cancels_by_returning_false():
    result = fit("2,1", BITS, XOR, report_epochs=1, on_progress=lambda report: report.epoch < 3, **HOPELESS)
    assert (result.stop, result.progress.epoch, result.progress.attempt) == (Stop.CANCELLED, 3, 1)


@pytest.mark.parametrize(
    ("cadence", "rows"),
    [
        ({"report_epochs": 2}, [8, 16, 20]),
        ({"report_rows": 7}, [7, 14, 20]),
        ({"report_rows": 7, "report_epochs": 3}, [7, 12, 14, 20]),
    ],
)
def test_reports_come_as_asked_and_at_the_end(cadence, rows):
    assert [report.rows for report in reports("2,1", BITS, XOR, epochs=5, **PER_ROW, **cadence)] == rows


def test_a_small_network_reports_its_latest_row_from_before_the_update():
    (report,) = reports("2,1:sigmoid", BITS[1:], XOR[1:], max_rows=1, order="sequential", **PER_ROW)
    (output,) = create("2,1:sigmoid").predict(BITS[1:2])[0]
    assert vars(report.latest) == {
        "inputs": [0, 1],
        "targets": [1],
        "outputs": [output],
        "correct": output >= 0.5,
    }
    assert report.loss == pytest.approx((1 - output) ** 2 / 2)
    assert reports("50,1", np.eye(50), np.arange(50), epochs=1)[-1].latest is None


@pytest.mark.parametrize(
    ("model", "settings", "attempts"),
    [
        (lambda: create("2,1"), {}, 11),
        (lambda: create("2,1"), {"restarts": 2}, 3),
        (lambda: create("2,1"), {"restarts": 0}, 1),
        (lambda: create("2,1"), {"restarts": 2, "target_error": None}, 1),
        (lambda: create("2,1", init="zeros"), {}, 1),
        (lambda: create("2,1", weights=[([[1, 1]], [0])]), {"restarts": 2}, 1),
        (lambda: fit("2,1", BITS, XOR).model, {"restarts": 2}, 1),
    ],
)
def test_restarts_need_a_goal_and_a_random_start(model, settings, attempts):
    assert train(BITS, XOR, model=model(), **HOPELESS | settings).progress.attempt == attempts


def test_restarts_keep_the_best_attempt():
    errors = [
        evaluate(fit("2,1", BITS, XOR, task="regression", restarts=n, **HOPELESS).model, BITS, XOR).rmse
        for n in range(8)
    ]
    assert errors == sorted(errors, reverse=True) and errors[-1] < errors[0]


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("layers", ["4,16,3:softmax", "4,16,16,3", "4,16:tanh,3:sigmoid"])
def test_a_huge_rate_is_an_error_with_advice(optimizer, layers):
    heard = []
    x, y = blobs()
    with pytest.raises(DivergedError, match="learning_rate"):
        fit(
            layers,
            x,
            y[::-1] * (x[:, 3] > 0),
            optimizer=optimizer,
            learning_rate=1e6,
            on_progress=heard.append,
        )
    assert np.isfinite([report.loss for report in heard]).all()


@pytest.mark.parametrize("rate", [0.3, 3, 100])
@pytest.mark.parametrize("rows", [1, 3, 10, 100])
def test_a_result_never_holds_nan(rate, rows):
    x, y = blobs()
    try:
        result = fit("4,16,16,3", x, y, **PER_ROW | {"learning_rate": rate, "max_rows": rows})
    except DivergedError:
        return
    assert np.isfinite([*weights_of(result.model), result.progress.loss, result.scores.loss]).all()


@pytest.mark.parametrize(("targets", "learns"), [(OR, True), (AND, True), (XOR, False)])
def test_a_step_neuron_learns_only_what_a_line_separates(targets, learns):
    result = fit("2,1:step", BITS, targets, target_error=0, epochs=200)
    assert result.goal_reached is learns
    assert (result.model.classify(BITS).labels == targets) is learns


@pytest.mark.parametrize(
    ("layers", "init", "rules"),
    [
        ("2,2:tanh,1:tanh", "uniform", {"order": "random", "streak": 1000, "max_rows": 100_000}),
        ("2,2:sigmoid,1:sigmoid", "fan_in", {"target_error": 0.01, "epochs": 500_000}),
    ],
)
def test_textbook_xor_settles_for_every_seed(layers, init, rules):
    for seed in range(8):
        result = train(BITS, XOR, model=create(layers, init=init, seed=seed), **PER_ROW, **rules)
        assert result.goal_reached and result.model.classify(BITS).labels == XOR


def test_an_output_that_learns_minus_one_is_classified_by_its_sign():
    model = fit("1,1:tanh", [[-1], [1]], [-1, 1], epochs=200, learning_rate=0.05).model
    x = np.linspace(-1, 1, 101)[:, None]
    answer = model.classify(x)
    assert answer.labels == np.where(model.predict(x)[:, 0] >= 0, 1, -1).tolist()
    assert answer.probabilities.min() >= 0

import numpy as np
import pytest

from nn_core import DivergedError, InputError, Learner, Task, create
from support.core import blobs, fit, same_weights

LAYERS = "4,8:tanh,3:softmax"


@pytest.mark.parametrize("size", [1, 7, 120])
def test_learning_in_pieces_is_one_epoch_in_order(size):
    (x, y), learner = blobs(), Learner(create(LAYERS))
    for start in range(0, len(x), size):
        learner.learn(x[start : start + size], y[start : start + size])
    assert learner.rows == len(x)
    assert same_weights(learner.model, fit(LAYERS, x, y, epochs=1, batch_size=1, order="sequential").model)


def test_each_row_is_answered_before_it_is_learned():
    x, y = blobs(30)
    singly, together = (Learner(create(LAYERS), window=10, learning_rate=0.05) for _ in range(2))
    expected = []
    for row in range(len(x)):
        expected.append(singly.model.predict(x[[row]])[0])
        singly.learn(x[[row]], y[[row]])
    answers = np.vstack([together.learn(x[:7], y[:7]), together.learn(x[7:], y[7:])])
    assert answers == pytest.approx(np.array(expected), abs=1e-6)
    assert together.rolling_accuracy == np.mean((answers.argmax(axis=1) == y)[-10:])


def test_a_snapshot_is_left_alone_and_can_be_learned_from_again():
    (x, y), learner = blobs(), Learner(create(LAYERS))
    learner.learn(x[:50], y[:50])
    snapshot = learner.model
    learner.learn(x[50:], y[50:])
    other = Learner(snapshot)
    other.learn(x[50:], y[50:])
    assert same_weights(other.model, learner.model) and not same_weights(snapshot, learner.model)


def test_classes_can_be_named_before_they_are_seen():
    learner = Learner(create("1,3:softmax"), classes=["red", "green", "blue"])
    learner.learn([[1]], ["green"])
    assert learner.model.head.classes == ("blue", "green", "red")
    with pytest.raises(InputError, match="new class 'pink'"):
        learner.learn([[1]], ["pink"])


def test_a_linear_output_is_a_number_even_if_it_starts_at_one():
    learner = Learner(create("1,1"))
    learner.learn([[1]], [1])
    learner.learn([[2]], [2.5])
    assert learner.model.head.task is Task.REGRESSION


@pytest.mark.parametrize(("x", "y"), [([[1], [2]], [1, None]), ([[1], [np.nan]], [1, 0])])
def test_refused_rows_teach_nothing(x, y):
    learner = Learner(model := create("1,1:sigmoid"))
    with pytest.raises(InputError, match="row 2"):
        learner.learn(x, y)
    assert learner.model is model and learner.rows == 0


@pytest.mark.parametrize(
    "options", [{"epochs": 3}, {"schedule": "cosine"}, {"learning_rate": -1}, {"pace": 1}]
)
def test_bad_settings_are_refused_at_once(options):
    with pytest.raises(InputError) as caught:
        Learner(create("1,1"), **options)
    assert caught.value.field in options


def test_an_automatic_network_is_refused(models):
    with pytest.raises(InputError, match="only a plain network"):
        Learner(models["regression"][0])


def test_diverged_weights_are_never_handed_out():
    learner = Learner(create("4,8,3"), optimizer="sgd", learning_rate=1e6)
    with pytest.raises(DivergedError):
        learner.learn(*blobs())
    with pytest.raises(DivergedError):
        _ = learner.model

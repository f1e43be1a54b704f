"""A kind of member that is not an MLP, added as docs/architecture.md describes."""

import numpy as np

from nn_core import load, save, train
from nn_core.automl import designs
from nn_core.model.members import MEMBER_TYPES
from nn_core.networks.architecture import Architecture, Layer
from nn_core.networks.network import Network


class NearestCentroid:
    kind = "centroid"
    gives_probabilities = True

    def __init__(self, architecture, arrays):
        self.architecture, self._arrays = architecture, arrays

    @classmethod
    def of(cls, architecture, arrays):
        return cls(architecture, Network.of(architecture, arrays).by_neuron())

    @classmethod
    def from_training(cls, network, examples, rows):
        x, classes, shape = examples.x[rows], examples.y[rows, 0], network.architecture
        centroids = [x[classes == each].mean(axis=0) for each in range(shape.outputs)]
        return cls.of(shape, {"weights1": centroids, "biases1": np.zeros(shape.outputs)})

    def by_neuron(self):
        return self._arrays

    def accepts(self, numbers, code_sizes):
        return numbers == self.architecture.inputs

    def add_answers(self, out, share, temperature, x, rows, bags):
        logits = -np.square(x[rows, None] - self._arrays["weights1"]).sum(axis=2, dtype=float) / temperature
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        out += share * odds / odds.sum(axis=1, keepdims=True)
        return bool(np.isfinite(odds).all())


def test_a_member_fitted_from_its_rows_is_blended_stored_and_warm_started(monkeypatch, tmp_path):
    family = designs.Design(Architecture(2, (Layer(3, "softmax"),)), kind="centroid")
    monkeypatch.setitem(MEMBER_TYPES, "centroid", NearestCentroid)
    monkeypatch.setattr(designs, "_usual_designs", lambda *_: [family])
    classes = np.arange(300) % 3
    x = np.array([[0, 0], [5, 0], [0, 5]])[classes] + np.random.default_rng(0).normal(0, 0.5, (300, 2))

    # One epoch at this rate leaves the network useless, so the score can only come from the centroids.
    result = train(x, classes, task="classification", epochs=1, learning_rate=1e-9)
    assert result.scores.accuracy == 1

    save(result.model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert np.array_equal(loaded.predict(x), result.model.predict(x))

    retrained = train(x, classes, model=loaded, epochs=1).model
    assert {type(member) for member in retrained.members} == {NearestCentroid}

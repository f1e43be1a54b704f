"""One shape's training in each library. Each imports its library late, in a process of its own."""

import ctypes
import ctypes.util
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import timed
from benchmarks.shapes import Shape

FANN_LIBRARY = ctypes.util.find_library("floatfann")
_BLAS_SIZE = 2048


class Side(NamedTuple):
    train: Callable[[int], float]  # from the starting weights, for some epochs; returns the seconds
    outputs: Callable[[], Any]  # for the training rows, after the latest training


def neurond(shape: Shape, x: np.ndarray, y: np.ndarray) -> Side:
    import nn_core

    start = model = nn_core.create(shape.layers, weights=shape.weights_by_neuron())

    def train(epochs: int) -> float:
        nonlocal model
        result = nn_core.train(x, y, model=start, epochs=epochs, **shape.settings)
        model = result.model
        return result.progress.seconds

    return Side(train, lambda: model.predict(x))


def jax_scan(shape: Shape, x: np.ndarray, y: np.ndarray) -> Side:
    import jax
    import optax

    def activation(name: str) -> Any:
        return getattr(jax.nn, "identity" if name == "linear" else name)

    def product(x: Any, weights: Any) -> Any:
        kind = "bfloat16" if shape.bfloat16 else "float32"
        return jax.numpy.dot(x.astype(kind), weights.astype(kind), preferred_element_type="float32")

    def sums(layers: Any, x: Any) -> Any:
        for weights, biases in layers[:-1]:
            x = activation(shape.hidden)(product(x, weights) + biases)
        return x @ layers[-1][0] + layers[-1][1]

    def loss(layers: Any, x: Any, y: Any) -> Any:
        if shape.last == "softmax":
            return optax.softmax_cross_entropy(sums(layers, x), y).mean()
        return optax.l2_loss(activation(shape.last)(sums(layers, x)), y).mean()

    def step(state: Any, batch: Any) -> Any:
        layers, moments = state
        updates, moments = optimizer.update(jax.grad(loss)(layers, *batch), moments)
        return (optax.apply_updates(layers, updates), moments), None

    @jax.jit
    def fit(layers: Any, batches: Any, epochs: int) -> Any:
        state = layers, optimizer.init(layers)
        return jax.lax.fori_loop(0, epochs, lambda _, state: jax.lax.scan(step, state, batches)[0], state)[0]

    optimizer = (optax.adam if shape.adam else optax.sgd)(shape.rate)
    batches = jax.device_put([each.reshape(-1, shape.batch, each.shape[1]) for each in (x, y)])
    start, trained = jax.device_put(shape.weights()), []

    def train(epochs: int) -> float:
        trained.clear()
        return timed(lambda: trained.extend(jax.block_until_ready(fit(start, batches, epochs))))

    return Side(train, lambda: jax.jit(lambda *given: activation(shape.last)(sums(*given)))(trained, x))


def pytorch(shape: Shape, x: np.ndarray, y: np.ndarray) -> Side:
    import torch
    from torch.nn import functional

    hidden = getattr(torch, shape.hidden)
    last = partial(torch.softmax, dim=1) if shape.last == "softmax" else getattr(torch, shape.last)
    targets = torch.tensor(y.argmax(axis=1) if shape.last == "softmax" else y)
    batches = list(zip(torch.tensor(x).split(shape.batch), targets.split(shape.batch), strict=True))
    layers: list[list[Any]] = []

    def sums(x: Any) -> Any:
        with torch.autocast("cpu") if shape.bfloat16 else nullcontext():
            for layer in layers[:-1]:
                x = hidden(functional.linear(x, *layer))
        return functional.linear(x.float(), *layers[-1])

    def descend(optimizer: Any, epochs: int) -> None:
        for x, y in batches * epochs:
            optimizer.zero_grad()
            if shape.last == "softmax":
                functional.cross_entropy(sums(x), y).backward()
            else:
                (functional.mse_loss(last(sums(x)), y) / 2).backward()
            optimizer.step()

    def train(epochs: int) -> float:
        layers[:] = [
            [torch.tensor(array.copy(), requires_grad=True) for array in layer]
            for layer in shape.weights_by_neuron()
        ]
        kind = torch.optim.Adam if shape.adam else torch.optim.SGD
        optimizer = kind([array for layer in layers for array in layer], shape.rate, fused=True)
        return timed(lambda: descend(optimizer, epochs))

    return Side(train, lambda: last(sums(torch.tensor(x))).detach())


def sklearn_classifier(shape: Shape) -> Any:
    """A classifier that holds the shape's starting weights."""
    from sklearn.neural_network import MLPClassifier

    rules = {"solver": "adam" if shape.adam else "sgd", "learning_rate_init": shape.rate, "momentum": 0}
    model = MLPClassifier(shape.widths[1:-1], alpha=0, shuffle=False, **rules)
    model.partial_fit(np.zeros((1, shape.widths[0]), "f4"), [0], classes=range(shape.widths[-1]))
    model.coefs_, model.intercepts_ = map(list, zip(*shape.weights(), strict=True))
    return model.set_params(batch_size=shape.batch, warm_start=True, n_iter_no_change=10**9)


def scikit_learn(shape: Shape, x: np.ndarray, y: np.ndarray) -> Side:
    import warnings

    warnings.simplefilter("ignore")  # that it has not converged
    model, classes = None, y.argmax(axis=1)

    def train(epochs: int) -> float:
        nonlocal model
        model = sklearn_classifier(shape).set_params(max_iter=epochs)
        return timed(partial(model.fit, x, classes))

    return Side(train, lambda: model and model.predict_proba(x))


def fann(shape: Shape, x: np.ndarray, y: np.ndarray) -> Side:
    """FANN has neither ReLU nor softmax, so it always trains its own fast sigmoids on squared error."""
    library = ctypes.CDLL(FANN_LIBRARY)
    library.fann_create_standard_array.restype = library.fann_read_train_from_file.restype = ctypes.c_void_p
    library.fann_run.restype = ctypes.POINTER(ctypes.c_float)
    widths = np.array(shape.widths, np.uint32)
    network = ctypes.c_void_p(library.fann_create_standard_array(len(widths), widths.ctypes))
    library.fann_set_training_algorithm(network, 0)  # a step for each row
    library.fann_set_train_error_function(network, 0)  # the plain difference
    library.fann_set_learning_rate(network, ctypes.c_float(shape.rate))
    with tempfile.NamedTemporaryFile() as file:
        np.savetxt(file.name, np.hstack([x, y]), header=f"{len(x)} {x.shape[1]} {y.shape[1]}", comments="")
        data = ctypes.c_void_p(library.fann_read_train_from_file(file.name.encode()))

    def train(epochs: int) -> float:
        first = 0  # neurons are numbered through the layers, each of which ends with a bias neuron
        for layer in map(np.vstack, shape.weights()):
            for (source, neuron), weight in np.ndenumerate(layer):
                ends = first + source, first + len(layer) + neuron
                library.fann_set_weight(network, *ends, ctypes.c_float(weight))
            first += len(layer)
        return timed(lambda: [library.fann_train_epoch(network, data) for _ in range(epochs)])

    return Side(train, lambda: [library.fann_run(network, row.ctypes)[: y.shape[1]] for row in x])


LIBRARIES = {
    "neurond": neurond,
    "JAX": jax_scan,
    "PyTorch": pytorch,
    "scikit-learn": scikit_learn,
    "FANN": fann,
}


@cache
def _side(library: str, shape: Shape) -> Side:
    return LIBRARIES[library](shape, *shape.data())


def seconds(library: str, shape: Shape, epochs: int) -> float:
    return _side(library, shape).train(epochs)


def blas_gigaflops(seconds: float) -> float:
    """The rate of NumPy's BLAS on a large product, at its best over about this long."""
    left, right, out = np.ones((3, _BLAS_SIZE, _BLAS_SIZE), np.float32)
    durations: list[float] = []
    while sum(durations) < seconds:
        durations.append(timed(partial(np.dot, left, right, out)))
    return 2e-9 * _BLAS_SIZE**3 / min(durations)


def error_after(library: str, shape: Shape, epochs: int) -> float:
    """The outputs' mean squared miss, as a share of a constant guess's."""
    side, y = _side(library, shape), shape.data()[1]
    side.train(epochs)
    return float(np.mean((np.asarray(side.outputs()) - y) ** 2) / y.var(axis=0).mean())

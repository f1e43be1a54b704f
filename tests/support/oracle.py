"""Backpropagation in float64 NumPy, written from the textbook. Arrays are named as in `Network`."""

import numpy as np


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def softmax(z):
    powers = np.exp(z - z.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


# Each is its value, and the gradient by sums z given the outputs a and the gradient e by those.
ACTIVATIONS = {
    "linear": (lambda z: z, lambda z, a, e: e),
    "relu": (lambda z: np.maximum(z, 0), lambda z, a, e: e * (z > 0)),
    "leaky_relu": (lambda z: np.maximum(z, 0.01 * z), lambda z, a, e: e * np.where(z > 0, 1, 0.01)),
    "sigmoid": (sigmoid, lambda z, a, e: e * a * (1 - a)),
    "tanh": (np.tanh, lambda z, a, e: e * (1 - a * a)),
    "silu": (lambda z: z * sigmoid(z), lambda z, a, e: e * sigmoid(z) * (1 + z - a)),
    "softmax": (softmax, lambda z, a, e: a * (e - (e * a).sum(axis=1, keepdims=True))),
}

SCHEDULES = {
    "constant": lambda done: 1,
    "cosine": lambda done: (1 + np.cos(np.pi * done)) / 2,
    "linear": lambda done: 1 - done,
    "exponential": lambda done: 0.01**done,
}


def losses(settings, activation, a, y):
    """Each output's loss, and its gradient by that output."""
    miss, delta = a - y, settings.huber_delta
    if settings.loss == "squared_error":
        return miss**2 / 2, miss
    if settings.loss == "huber":
        far = delta * (abs(miss) - delta / 2)
        return np.where(abs(miss) < delta, miss**2 / 2, far), np.clip(miss, -delta, delta)
    if settings.loss == "poisson":  # half the deviance, with `a` the logarithm of the mean
        return y * (np.log(np.where(y > 0, y, 1)) - a) - y + np.exp(a), np.exp(a) - y
    if settings.loss == "tweedie":
        mean, p = np.exp(a), 1.5
        half = y ** (2 - p) / (1 - p) / (2 - p) - y * mean ** (1 - p) / (1 - p) + mean ** (2 - p) / (2 - p)
        return half, (mean - y) * mean ** (1 - p)
    if settings.loss == "pinball":
        levels = (np.arange(a.shape[1]) + 0.5) / a.shape[1]
        return np.maximum(-levels * miss, (1 - levels) * miss), (miss > 0) - levels
    if activation == "softmax":
        return -y * np.log(a), -y / a
    return -y * np.log(a) - (1 - y) * np.log(1 - a), miss / (a * (1 - a))


def bag_basis(bags, indices, first, terms):
    """Each row's weights for `terms` terms numbered from `first`, scaled to length 1."""
    basis = np.zeros((len(indices), terms))
    for row, bag in enumerate(indices.astype(int)):
        own = bags.terms[bags.starts[bag] : bags.starts[bag + 1]]
        basis[row, own - first] = bags.weights[own] / np.linalg.norm(bags.weights[own].astype(float))
    return basis


def embeddings(shape, arrays, x, bags=None):
    """Each embedding is a basis (rows, table rows) times its table, which is a view of `arrays`."""
    used, first = {"bins": 0, "levels": 0, "terms": 0}, 0
    for each in shape.embeddings:
        values, name = x[:, [each.column]], each.array
        if each.knots:
            basis = np.clip((values - each.knots[:-1]) / np.diff(each.knots), 0, 1) - 0.5
        elif each.bag:
            basis, first = bag_basis(bags, values[:, 0], first, each.levels), first + each.levels
        else:
            basis = values == np.arange(each.levels)
        yield (
            basis,
            arrays.get(name, np.empty(0))[used[name] :][: each.rows * each.width].reshape(
                each.rows, each.width
            ),
        )
        used[name] += each.rows * each.width


def forward(shape, arrays, x, masks=None, bags=None):
    """The input before its gates, each layer's sums, and the gated input followed by each layer's outputs."""
    ungated = np.hstack(
        [x[:, : shape.inputs], *(basis @ t for basis, t in embeddings(shape, arrays, x, bags))]
    )
    sums, values = [], [ungated * arrays.get("gates", 1.0)]
    for n, layer in enumerate(shape.layers, 1):
        sums.append(values[-1] @ arrays[f"weights{n}"] + arrays[f"biases{n}"])
        values.append(ACTIVATIONS[layer.activation][0](sums[-1]) * (masks or {}).get(n, 1))
    return ungated, sums, values


def loss_and_gradient(shape, arrays, settings, x, y, weights=1.0, masks=None, bags=None):
    """The mean loss over rows. `masks` multiply hidden layers' outputs, by layer number."""
    ungated, sums, values = forward(shape, arrays, x, masks, bags)
    loss, error = losses(settings, shape.layers[-1].activation, values[-1], y)
    share = np.reshape(weights, (-1, 1)) / len(x)
    error, gradient = error * share, {name: np.zeros_like(array) for name, array in arrays.items()}
    for n in range(len(shape.layers), 0, -1):
        (value, backward), z = ACTIVATIONS[shape.layers[n - 1].activation], sums[n - 1]
        error = backward(z, value(z), error * (masks or {}).get(n, 1))
        gradient[f"weights{n}"], gradient[f"biases{n}"] = values[n - 1].T @ error, error.sum(axis=0)
        error = error @ arrays[f"weights{n}"].T
    if shape.gated:
        gradient["gates"] = (error * ungated).sum(axis=0)
        error = (error * arrays["gates"])[:, shape.inputs :]
        for basis, table in embeddings(shape, gradient, x, bags):
            own, error = np.hsplit(error, [table.shape[1]])
            table[:] = basis.T @ own
    return (loss * share).sum(), gradient


def descend(shape, arrays, settings, batches):
    """The arrays after one step on each (x, y) batch, all of one size."""
    s, w = settings, {name: array.copy() for name, array in arrays.items()}
    m, v = dict.fromkeys(w, 0.0), dict.fromkeys(w, 0.0)
    for step, (x, y) in enumerate(batches, 1):
        g = loss_and_gradient(shape, w, s, x, y)[1]
        g = {k: g[k] + k.startswith("weights") * (s.l1 * np.sign(w[k]) + s.l2 * w[k]) for k in w}
        length = np.sqrt(sum((each**2).sum() for each in g.values()))
        g = {k: g[k] * min(1, (s.clip_norm or np.inf) / length) for k in w}
        done = (step - 0.5) / len(batches)
        after_warmup = (done - s.warmup) / (1 - s.warmup)
        factor = done / s.warmup if done < s.warmup else SCHEDULES[s.schedule](after_warmup)
        for k in w:
            own_rate = shape.layers[int(k[-1]) - 1].learning_rate
            rate = factor * (s.learning_rate if own_rate is None else own_rate)
            if s.optimizer == "sgd":
                direction = m[k] = s.momentum * m[k] + g[k]
            else:
                m[k] = s.momentum * m[k] + (1 - s.momentum) * g[k]
                v[k] = s.beta2 * v[k] + (1 - s.beta2) * g[k] ** 2
                direction = m[k] / (1 - s.momentum**step) / (np.sqrt(v[k] / (1 - s.beta2**step)) + 1e-8)
            w[k] = w[k] - rate * (direction + k.startswith("weights") * s.weight_decay * w[k])
    return w

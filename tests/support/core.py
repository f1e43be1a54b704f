"""Small problems to learn, and ways to compare what was learned."""

import numpy as np

import nn_core

BITS = [[0, 0], [0, 1], [1, 0], [1, 1]]
XOR, OR, AND = [0, 1, 1, 0], [0, 1, 1, 1], [0, 0, 0, 1]

# An automatic network that trains in a moment.
BRIEF = {"members": 2, "hidden": (16,), "epochs": 4}


def blobs(rows=120, classes=3, seed=0):
    """Overlapping clusters in four dimensions."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    return rng.normal(size=(rows, 4)) + 2 * np.eye(4)[y], y


def customers(rows=200, seed=0):
    """A table with each kind of column, and an amount that depends on it."""
    rng = np.random.default_rng(seed)
    age, plan = rng.uniform(18, 80, rows), rng.choice(["free", "pro", "team"], rows)
    table = {
        "age": np.where(rng.random(rows) < 0.1, np.nan, age),
        "plan": plan,
        "active": rng.random(rows) < 0.5,
        "joined": np.datetime64("2020-01-01") + rng.integers(0, 900, rows),
        "taste": rng.normal(size=(rows, 3)),
    }
    return table, age + 30 * (plan == "pro") + rng.normal(size=rows)


def reviews(rows=300, seed=0, words=6, letters="abcdefghijklmnop", gap=" "):
    """Texts in a made-up language, and whether each holds one of its five words of praise."""
    language, rng = np.random.default_rng(0), np.random.default_rng(seed)
    lexicon = np.array(["".join(word) for word in language.choice(list(letters), (40 * words, 5))])
    picks, praised = rng.integers(5, len(lexicon), (rows, words)), rng.random(rows) < 0.5
    picks[praised, rng.integers(words, size=praised.sum())] = rng.integers(5, size=praised.sum())
    return [gap.join(text) for text in lexicon[picks].tolist()], praised


def fit(layers, x, y, **settings):
    return nn_core.train(x, y, model=nn_core.create(layers), **settings)


def weights_of(model):
    return np.concatenate([member.parameters for member in model.members])


def same_weights(one, other):
    return weights_of(one).tobytes() == weights_of(other).tobytes()


def in_float64(network):
    return {name: array.astype(float) for name, array in network.arrays.items()}


def assert_close(found, expected, tolerance=2e-5):
    """Compare named arrays. A float32 sum errs in proportion to its largest terms, not to its result."""
    for name, array in expected.items():
        allowed = tolerance * np.abs(array).max() + 1e-7
        np.testing.assert_allclose(found[name], array, rtol=0, atol=allowed, err_msg=name)


def sales(rows, seed=0):
    """A table, amounts that are zero in three rows of ten and otherwise skewed, and their true means."""
    rng = np.random.default_rng(seed)
    table = {
        "a": rng.normal(size=rows),
        "b": rng.normal(size=rows),
        "shop": rng.choice(["x", "y", "z"], rows),
    }
    means = 50 * np.exp(0.7 * table["a"] - 0.4 * table["b"] + 0.5 * (table["shop"] == "x"))
    return table, means / 0.7 * rng.gamma(4, 1 / 4, rows) * (rng.random(rows) < 0.7), means


def seasons(growth):
    """Two shops' daily takings from 2021 to the end of 2024, and their true means."""
    days, shops = np.arange(1461).repeat(2), np.tile(["a", "b"], 1461)
    usual = np.where(shops == "a", 100, 200) + 15 * np.sin(2 * np.pi * days / 365.25) + 10 * (days % 7 == 0)
    means = {
        "none": usual,
        "added": usual + 0.12 * days,
        "in proportion": usual * (1 + days / 1200),
        "levelled off": usual + 0.12 * np.minimum(days, 800),
    }[growth]
    table = {"day": np.datetime64("2021-01-01") + days, "shop": shops}
    return table, means + np.random.default_rng(0).normal(0, 8, len(days)), means


def symptoms(rows, seed=0):
    """Inputs, three yes/no targets of which the last is rare, and their true probabilities."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    chances = 1 / (1 + np.exp(-np.column_stack([2 * x[:, 0], x[:, 0] - 2 * x[:, 1], 1.5 * x[:, 2] - 3.5])))
    return x, dict(zip(["cough", "fever", "rash"], (rng.random((rows, 3)) < chances).T, strict=True)), chances


def pair_table(rows, seed=0, *, odd=False):
    """Inputs, and a target that depends on the pair of a shop's number and an item.

    With one seed, a longer table begins with a shorter one. An `odd` one has gaps and new values.
    """
    world = np.random.default_rng(100)
    ids, effects = (
        world.choice(10**6, 80, replace=False),
        world.normal(size=(80, 8)) + world.normal(size=(80, 1)),
    )
    shops, items = np.random.default_rng([seed, 0]).integers([80, 8], size=(rows, 2)).T
    price, noise = np.random.default_rng([seed, 1]).normal(size=(rows, 2)).T
    inputs = {"shop": ids[shops].astype(float), "price": price, "item": np.array(list("abcdefgh"))[items]}
    if odd:
        inputs["shop"][:5], inputs["item"][4:7] = [np.nan, -3, ids[0] + 0.5, 1e300, 0], "z"
    return inputs, effects[shops, items] + price / 2 + noise / 5

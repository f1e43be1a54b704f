import pytest

import nn_core
from support.core import BRIEF, blobs, customers, fit


@pytest.fixture(scope="session")
def models():
    """A trained model of each kind, with rows that it can answer."""
    (x, y), (table, amounts) = blobs(), customers()
    words = {"plan": table["plan"]}
    return {
        "plain": (fit("4,37:silu,19:tanh,3:softmax", x, y, epochs=3).model, {"": x}),
        "regression": (nn_core.train(table, amounts, **BRIEF).model, table),
        "classification": (nn_core.train(table, amounts > 60, **BRIEF).model, table),
        "categories": (nn_core.train(words, amounts, **BRIEF).model, words),
    }


@pytest.fixture(params=["plain", "regression", "classification", "categories"])
def trained(request, models):
    return models[request.param]

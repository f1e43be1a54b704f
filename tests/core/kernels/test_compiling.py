import numpy as np

import nn_core
from nn_core.api import warm_up
from nn_core.kernels import loop, passes
from support.core import BRIEF, blobs, customers, fit


def test_warming_up_compiles_all_that_any_training_needs():
    """A strided or writable array is a new type to Numba, and so another long wait."""
    warm_up()
    x, y = blobs(2000)
    model = fit("4,8,3:softmax", np.asfortranarray(x), y, epochs=1, validation_fraction=0.5).model
    nn_core.Learner(model).learn(x[::2], y[::2])
    nn_core.train(*customers(2000), **BRIEF)
    assert len(loop.train.signatures) == len(passes.predict.signatures) == 1

"""Kernels check no bounds, so they must keep to the memory that `workspace_size` asks for."""

import numpy as np
import pytest

import nn_core
from nn_core.kernels import loop, passes

GUARD = 100_000  # floats


@pytest.mark.parametrize("layers", ["3,5,2", "300,200:relu,100:relu,3", "1000,100:tanh,1"])
@pytest.mark.parametrize("rows", [1, 50, 300])
def test_nothing_is_written_past_the_workspace(layers, rows, monkeypatch):
    monkeypatch.setenv("NEUROND_THREADS", "1")
    guards = {}

    def guard(module, name, position):
        kernel = getattr(module, name)

        def guarded(*arguments):
            size = len(arguments[position])
            memory = np.full(size + GUARD, 7, np.float32)
            guards.setdefault(name, []).append(memory[size:])
            return kernel(*arguments[:position], memory[:size], *arguments[position + 1 :])

        monkeypatch.setattr(module, name, guarded)

    guard(loop, "train", 1)
    guard(passes, "predict", 2)
    model = nn_core.create(layers)
    x = np.random.default_rng(0).random((rows, int(layers.split(",")[0])), np.float32)
    nn_core.train(x, model.predict(x), model=model, epochs=1, batch_size=rows)
    assert guards.keys() == {"train", "predict"}
    for name, regions in guards.items():
        assert (np.concatenate(regions) == 7).all(), name

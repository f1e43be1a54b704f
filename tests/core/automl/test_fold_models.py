"""Cutting an ensemble into the parts that answered its held-out rows."""

import numpy as np
import pytest

from nn_core import train
from nn_core.evaluation.probing import fold_models


@pytest.mark.parametrize("members", [3, 4, 5, 6])
def test_each_part_has_one_member_of_each_family(members):
    x = np.random.default_rng(0).normal(size=(200, 3))
    model = train(x, x[:, 0] > 0, members=members, embeddings=False, hidden=(8,), epochs=3).model
    families = list(dict.fromkeys(str(each.architecture) for each in model.members))
    parts = fold_models(model)
    for part in parts:
        assert [str(each.architecture) for each in part.members] == families
        assert sum(part.blend) == pytest.approx(1)
    assert {id(each) for part in parts for each in part.members} == set(map(id, model.members))

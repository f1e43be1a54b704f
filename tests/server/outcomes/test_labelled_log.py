"""Training on logged rows that have outcomes, and judging versions by them."""

import numpy as np
import pytest

from support.logs import cases
from support.samples import TINY, as_csv, customers, roles


def test_the_labelled_log_trains_and_judges_a_candidate_that_reads_other_columns(remote, logged):
    rows, truth = cases(200)
    rows = [
        row | {"calls": 5 * (each["churned"] == "yes") + row["id"] % 7}
        for row, each in zip(rows, truth, strict=True)
    ]
    remote.classify(logged, rows)
    remote.record_outcomes(logged, truth)
    result = remote.train(
        logged, as_csv(customers(100, 2)), logged=True, promote=False, columns={"id": "number"}
    )
    assert result.rows == 300
    assert roles(result.details) == {
        "id": "unused",
        "plan": "input",
        "age": "input",
        "calls": "input",
        "churned": "target",
    }
    table = [row | {"churned": each["churned"]} for row, each in zip(rows, truth, strict=True)]
    versions = f"{logged}@1", f"{logged}@2"
    assert remote.compare(*versions, logged=True) == remote.compare(*versions, table)
    assert remote.evaluate(logged, logged=True) == remote.evaluate(logged, table)
    remote.delete_log(logged)
    assert not [each for each in remote.list_datasets() if "-log" in each.id]


def test_a_model_of_a_bare_matrix_keeps_its_inputs_through_a_logged_training(remote, name):
    matrix = np.random.default_rng(0).normal(size=(100, 3))
    remote.train(name, matrix, {"y": matrix[:, 0]}, **TINY)
    remote.set_log(name, id_column="id", days=1)
    remote.predict(name, {"": matrix, "id": np.arange(100)})
    remote.record_outcomes(name, {"id": np.arange(100), "y": matrix[:, 0]})
    result = remote.train(name, logged=True)
    assert result.live and roles(result.details) == {"": "input", "y": "target", "id": "unused"}
    assert remote.predict(name, matrix).shape == (100, 1)


def test_vectors_and_several_targets_go_round_the_loop(remote, name):
    vectors = np.random.default_rng(0).normal(size=(80, 3))
    targets = {"red": vectors[:, 0] > 0, "big": np.where(vectors[:, 1] > 0, "yes", "no")}
    remote.train(name, {"v": vectors, **targets}, target=list(targets), **TINY)
    remote.set_log(name, id_column="id", days=1)
    remote.predict(name, {"id": np.arange(80), "v": vectors})
    assert remote.record_outcomes(name, {"id": np.arange(80), **targets}).matched == 80
    expected = remote.evaluate(name, {"v": vectors, **targets})
    assert remote.evaluate(name, logged=True) == expected
    assert remote.monitor(name).accuracy.versions[0].scores.log_loss == pytest.approx(expected.log_loss)

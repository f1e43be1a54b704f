"""Whole numbers as codes, and target statistics that leak no target."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

import nn_core
from nn_core import Dataset, InputError, ModelFileError, Task
from nn_core.automl.members import train_members
from nn_core.automl.problem import Problem
from nn_core.data.columns import as_table
from nn_core.features.kinds.number import NumberFeature
from nn_core.features.rows import RowEncoder
from nn_core.features.statistics import Key, Signals, Statistics
from nn_core.kernels.statistics import CODE_SPAN
from nn_core.training import cross_fitting
from nn_core.training.cross_fitting import CrossFitting, parts_of
from nn_core.training.progress import Monitor
from nn_core.tuning import tune
from support.core import pair_table

QUICK = {"epochs": 6, "hidden": [32]}


def features(inputs, y, **about):
    encoder = Problem.of(Dataset(inputs, y, **about), Task.REGRESSION, {}).encoder
    return {each.name: each for each in encoder.features}


def rmse(model, inputs, y):
    return np.sqrt(np.mean((model.predict(inputs)[:, 0] - y) ** 2))


@pytest.fixture(scope="module")
def trained():
    return nn_core.train(*pair_table(4000), **QUICK)


@pytest.mark.parametrize("stores", [30, 300])
def test_a_repeated_id_is_learned_as_a_category_would_be(stores):
    random = np.random.default_rng(0)
    ids, effects = random.choice(10**6, stores, replace=False), random.normal(size=stores)
    rows = random.permutation(3000) % stores
    result = nn_core.train({"store": ids[rows]}, effects[rows] + random.normal(0, 0.1, 3000), epochs=20)
    assert result.model.encoder.features[0].use == f"used as a code, with {stores} values"
    assert result.scores.r2 > 0.97
    assert rmse(result.model, {"store": ids}, effects) < 0.1
    new = {"store": np.array([-1, 0.5, 2e6, 1e300])}
    assert result.model.encoder.encode(new).unknown == {"store": 4}
    assert np.abs(result.model.predict(new)).max() < 0.5


def test_the_data_says_what_a_whole_number_is():
    random = np.random.default_rng(1)
    inputs = {name: random.integers(200, size=6000) for name in ("size", "code", "both", "idle_id")}
    effects = random.normal(size=(2, 200))
    y = inputs["size"] / 50 + effects[0, inputs["code"]] + inputs["both"] / 50 + effects[1, inputs["both"]]
    y += random.normal(size=6000)
    found = {name: (each.is_quantity, bool(each.codes)) for name, each in features(inputs, y).items()}
    assert found == {
        "size": (True, False),
        "code": (False, True),
        "both": (True, True),
        "idle_id": (True, False),
    }
    assert not features(inputs, y, forced=frozenset(["code"]))["code"].codes


def test_a_number_that_goes_with_a_quantity_stays_one():
    random = np.random.default_rng(0)
    route = random.integers(100, size=3000)
    distance, y = 10.0 * route, random.normal(size=100)[route] + random.normal(0, 0.5, 3000)
    minutes = distance / 8 + random.normal(0, 10, 3000)
    assert not features({"distance": distance, "minutes": random.permutation(minutes)}, y)[
        "distance"
    ].is_quantity
    assert features({"distance": distance, "minutes": minutes}, y)["distance"].is_quantity
    twins = features({"route": route, "route_id": 1000 + route}, y)
    assert not any(each.is_quantity for each in twins.values())


def test_a_number_that_tells_the_time_is_no_code():
    random = np.random.default_rng(2)
    week = random.integers(100, size=3000)
    y = random.normal(size=100)[week] + random.normal(size=3000)
    assert features({"week": week}, y)["week"].codes
    assert not features({"week": week, "day": (7 * week).astype("M8[D]")}, y)["week"].codes


def test_statistics_learn_pairs_that_embeddings_miss(trained):
    inputs, y = pair_table(2000, seed=1)
    without = nn_core.train(*pair_table(4000), statistics=False, **QUICK).model
    assert without.statistics is None
    assert rmse(trained.model, inputs, y) < 0.8 * rmse(without, inputs, y)
    assert trained.scores.rmse == pytest.approx(rmse(trained.model, inputs, y), rel=0.12)


def noise_problem(y=None, **about):
    """Codes that say nothing of the target, given statistics regardless."""
    random = np.random.default_rng(3)
    inputs = {name: random.integers(size, size=4000).astype(str) for name, size in (("a", 1000), ("b", 4))}
    y = random.normal(size=4000) if y is None else y
    problem = Problem.of(Dataset(inputs, y, **about), None, {})
    assert problem.cross_fitting is None
    signals = Signals(medians=(0,), deviations=(1,), centres=(0,), spreads=(1,))
    keys = Key((0, 0), 0.3), Key((1, 1), 0.05), Key((0, 1), 0.3)
    statistics = Statistics(0, signals, keys, np.zeros(0), np.zeros((0, 2), np.float32))
    return replace(problem, cross_fitting=CrossFitting(problem.data, statistics))


def test_on_noise_members_learn_nothing_from_statistics():
    problem = noise_problem()
    plan = problem.plan(QUICK)
    plan = replace(plan, members=[each for each in plan.members if each.cross_fitting])
    trained, how = train_members(plan, Monitor(), lambda _: None)
    assert how["progress"].loss > 0.45, "half the variance of a standardised target"
    for member, (_, answers) in zip(plan.members, trained, strict=True):
        training, held_out = member.inputs
        x, y = training.examples.x, training.examples.y[:, 0]
        for means in x[:, [0, 4]].T:
            assert abs(np.corrcoef(means[training.rows], y[training.rows])[0, 1]) < 0.06
        assert np.corrcoef(answers[:, 0], y[held_out.rows])[0, 1] < 0.15


def test_held_out_targets_change_nothing_that_a_member_reads():
    problem = noise_problem()
    training, held_out = problem.data.folds(1, 0.1, 0)[0]
    y = problem.data.truth[:, 0].copy()
    y[held_out.rows] += 1
    read = (
        each.cross_fitting.split(training, held_out)[1].examples.x for each in (problem, noise_problem(y))
    )
    np.testing.assert_array_equal(*read)


def test_each_row_reads_the_mean_of_the_other_parts(monkeypatch):
    monkeypatch.setattr(cross_fitting, "_NOISE", 0)
    monkeypatch.setattr(cross_fitting, "_UNSEEN_SHARE", 0)
    problem = noise_problem()
    data, parts = problem.data, parts_of(problem.data)
    training, held_out = problem.cross_fitting.split(*data.folds(1, 0.1, 0)[0])
    codes, signal = data.examples.x, np.arcsinh(data.truth[:, 0])
    for row in (*training.rows[:100], *held_out.rows[:100]):
        others = training.rows[(parts[training.rows] != parts[row]) | (row in held_out.rows)]
        cell = signal[others[(codes[others] == codes[row]).all(axis=1)]]
        z = cell.sum() / (len(cell) + 2) / 0.3
        expected = (
            [z / np.hypot(1, z / 3), np.log1p(len(cell)) / 3] if len(cell) > 1 and codes[row, 0] else [0, 0]
        )
        np.testing.assert_allclose(training.examples.x[row, 4:6], expected, atol=1e-6)


def test_groups_and_stretches_of_time_stay_in_one_part():
    labels = np.arange(4000) // 40
    for way in ("groups", "times"):
        parts = parts_of(noise_problem(**{way: labels}).data).reshape(100, 40)
        assert (parts == parts[:, :1]).all() and len(np.unique(parts)) == 10


def test_equal_inputs_share_a_part_whatever_their_classes():
    """Else a row whose inputs recur in other parts would be one of those with the rare class among them."""
    y = np.random.default_rng(4).random(6000) < 0.02
    data = Problem.of(Dataset({"x": np.arange(6000) // 3 / 7}, y), None, {}).data
    parts = parts_of(data).reshape(-1, 3)
    assert (parts == parts[:, :1]).all()


def test_the_table_is_bounded_and_gives_no_target_away(monkeypatch):
    problem = noise_problem()
    table, codes = problem.cross_fitting.table(problem.data.rows), problem.data.examples.x
    first, pair = (table.cells_of(codes, key) for key in (0, 2))
    cells, counts = np.unique(pair, return_counts=True)
    assert (counts == 1).sum() > 1000 and not np.isin(cells[counts == 1], table.cells).any()

    # A reader who knows the other rows of a cell undoes the scaling, and subtracts them.
    soft, sizes = table.values[:, 0].astype(float), np.expm1(3 * table.values[:, 1])
    sums = (soft / np.sqrt(1 - soft**2 / 9) * 0.3 * (sizes + 2))[table.cells < CODE_SPAN**2]
    true = [np.arcsinh(problem.data.truth[first == cell]).sum() for cell in table.cells[: len(sums)]]
    assert 0.4 < np.std(sums - true) < 0.6

    monkeypatch.setattr(cross_fitting, "_TABLE_BYTES", 4800)
    small = noise_problem().cross_fitting.table(problem.data.rows)
    assert 2000 < small.cells.nbytes + small.values.nbytes <= 4800


def test_a_row_alone_is_answered_as_in_a_table(trained):
    model, (inputs, _) = trained.model, pair_table(40, seed=2, odd=True)
    whole = model.predict(inputs)
    for row, expected in enumerate(whole):
        cells = {name: column[row].item() for name, column in inputs.items()}
        np.testing.assert_array_equal(model.answer(RowEncoder(model.encoder).encode([cells]).x)[0], expected)
    assert model.predict({name: column[:0] for name, column in as_table(inputs).items()}).shape == (0, 1)


@pytest.mark.parametrize("name", ["model.nn", "model.json"])
def test_the_model_file_keeps_codes_and_statistics(trained, name, tmp_path):
    inputs, _ = pair_table(100, seed=2, odd=True)
    nn_core.save(trained.model, tmp_path / name)
    np.testing.assert_array_equal(
        nn_core.load(tmp_path / name).predict(inputs), trained.model.predict(inputs)
    )


def test_damaged_codes_and_statistics_are_refused(trained, tmp_path):
    good = trained.model.statistics
    for damage in (
        {"keys": (Key((0, 9), 1.0), *good.keys[1:])},
        {"keys": good.keys[1:]},
        {"cells": good.cells[::-1]},
        {"values": good.values[1:]},
        {"numbers": good.numbers + 1},
    ):
        with pytest.raises(InputError, match="do not fit together"):
            replace(trained.model, statistics=msgspec.structs.replace(good, **damage))
    with pytest.raises(InputError, match="rising order"):
        NumberFeature("store", codes=(2, 1))
    nn_core.save(trained.model, path := tmp_path / "model.json")
    lines = path.read_text().replace('"statistics"', '"lost"').splitlines()
    path.write_text("\n".join(line for line in lines if '"checksum"' not in line))
    with pytest.raises(ModelFileError):
        nn_core.load(path)


def test_a_warm_start_reads_earlier_cells_only_for_rows_that_they_lack(trained):
    def read(inputs, y):
        problem = Problem.continuing(trained.model, Dataset(inputs, y), None)
        x = problem.cross_fitting.split(*problem.data.folds(1, 0.1, 0)[0])[0].examples.x
        earlier = trained.model.statistics.extend(problem.data.examples.x)
        return np.mean((x == earlier).all(axis=1))

    assert read(*pair_table(300)) == 0
    assert read(*pair_table(300, seed=5)) > 0.75


@pytest.mark.parametrize(("rows", "seed"), [(300, 5), (6000, 0)], ids=["a few new rows", "the same and more"])
def test_a_warm_start_keeps_what_the_statistics_knew(trained, rows, seed):
    after, test = (
        nn_core.train(*pair_table(rows, seed), model=trained.model, epochs=3).model,
        pair_table(2000, seed=1),
    )
    assert np.isin(trained.model.statistics.cells, after.statistics.cells).all()
    assert rmse(after, *test) < (1.1 if rows == 300 else 0.97) * rmse(trained.model, *test)


def test_validation_rows_are_not_counted(trained):
    result = nn_core.train(Dataset(*pair_table(4000), validation=Dataset(*pair_table(500, seed=1))), **QUICK)
    np.testing.assert_array_equal(result.model.statistics.values, trained.model.statistics.values)
    assert result.scores.rmse == pytest.approx(rmse(result.model, *pair_table(500, seed=1)), rel=0.05)


def test_a_search_varies_statistics():
    result = tune(*pair_table(3000), trials=3, epochs=2, hidden=[16])
    assert all(
        "statistics" in trial.settings for trial in result.progress.leaderboard.best if trial.number > 1
    )
    assert result.model.statistics is not None

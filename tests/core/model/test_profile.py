"""What a model remembers of its training rows, checked against NumPy on the raw columns."""

import json

import numpy as np
import pytest

import nn_core
from nn_core.features.profile import ColumnProfile
from nn_core.model import file as modelfile

ROWS = 600


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    return {
        "income": np.where(rng.random(ROWS) < 0.1, np.nan, rng.lognormal(10, 1, ROWS)),
        "age": rng.normal(40, 10, ROWS),
        "plan": rng.choice(["basic", "plus", "pro"], ROWS, p=[0.6, 0.3, 0.1]),
        "day": np.datetime64("2024-01-01") + rng.integers(300, size=ROWS),
        "visit": 5000.0 + rng.permutation(ROWS),
    }


@pytest.fixture(scope="module")
def model(table):
    return nn_core.train(table, {"y": table["age"] > 45}, epochs=10).model


def test_counts_are_those_of_the_raw_columns(table, model):
    columns = model.profile.columns
    for name in ("income", "age"):
        present = table[name][~np.isnan(table[name])]
        assert columns[name].counts == tuple(np.bincount(np.digitize(present, columns[name].edges)))
        assert columns[name].missing == ROWS - len(present)
        low, high = columns[name].bounds
        assert low < present.min() and present.max() < high
        assert not set(present) & {*columns[name].edges, *columns[name].values}
    assert columns["plan"].counts == (
        *((table["plan"] == each).sum() for each in ("basic", "plus", "pro")),
        0,
        0,
    )
    assert [name for name, each in columns.items() if each.moves_on] == ["day", "visit"]
    assert max(columns, key=lambda name: columns[name].importance) == "age"


def test_no_group_is_small_enough_to_tell_of_one_row(model):
    groups = model.profile.groups
    assert len(groups) > 10 and min(groups) >= 30 and sum(groups) == ROWS
    mean, slope, deviation = np.array(model.profile.columns["age"].by_group).T
    assert np.average(mean**2 + slope**2 + deviation**2, weights=groups) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("key", "damaged"), [("codes", [99, 2, 3]), ("by_group", [[0, 0, 1]])])
def test_the_file_keeps_it_and_a_damaged_one_is_refused(model, tmp_path, key, damaged):
    nn_core.save(model, path := tmp_path / "model.json")
    assert nn_core.load(path).profile == model.profile
    fields = json.loads(modelfile.dump(model, readable=True))
    del fields["checksum"]
    fields["model"]["profile"]["columns"]["plan"][key] = damaged
    path.write_text(json.dumps(fields))
    with pytest.raises(nn_core.ModelFileError):
        nn_core.load(path)


def test_levels_seen_once_stand_for_those_that_will_be_new():
    codes = np.repeat([1.0, 2, 3, 4], [90, 8, 1, 1])
    assert ColumnProfile.of_codes(codes, np.bincount(codes.astype(int))).counts == (90, 8, 0, 0, 0, 2)


@pytest.mark.parametrize("seed", range(40))
def test_any_quantities_get_whole_bins_of_five_rows_or_more(seed):
    rng = np.random.default_rng(seed)
    values = rng.standard_cauchy(rng.integers(5, 3000)).round(rng.integers(-1, 4)) * 10.0 ** rng.integers(
        -9, 9
    )
    found = ColumnProfile.of_quantities(values, values.min(), values.max())
    assert found.fits(0) and min(filter(None, found.counts)) >= 5
    assert found.counts == tuple(np.bincount(np.digitize(values, found.edges)))

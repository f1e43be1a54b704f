"""Which retrains the gate holds back, and which it lets through."""

import json

import numpy as np
import pytest

from neurond import InvalidInputError
from support.samples import unique_name

SMALL = {"members": 2, "hidden": [16], "epochs": 15}


def loans(count=1500, seed=0):
    """Defaults follow debt above all, and age a little. `noise` says nothing."""
    random = np.random.default_rng(seed)
    debt, age, noise = random.normal([[50], [40], [0]], [[15], [10], [1]], (3, count))
    odds = np.exp((debt - 55) / 6 - (age - 40) / 15)
    return {"debt": debt, "age": age, "noise": noise, "y": (random.random(count) < odds / (1 + odds)) * 1}


def rows(table, chosen):
    return {name: column[chosen] for name, column in table.items()}


def joined(first, second):
    return {name: np.concatenate([first[name], second[name]]) for name in first}


def shuffled(column, step=1):
    column = column.copy()
    column[::step] = np.random.default_rng(0).permutation(column[::step])
    return column


def inverted(table):
    return table | {"y": 1 - table["y"]}


@pytest.fixture(scope="module")
def model_file(remote, tmp_path_factory):
    path = tmp_path_factory.mktemp("gate") / "loans.json"
    remote.save(remote.train(unique_name(), loans(), target="y", **SMALL).network, path)
    return path


@pytest.fixture
def live(remote, name, model_file):
    return remote.load(name, model_file).network


def edited(model_file, path, change):
    content = json.loads(model_file.read_text())
    del content["checksum"]
    change(content["model"]["notes"])
    path.write_text(json.dumps(content))
    return path


BROKEN = {
    "inverted": (inverted, "other targets now"),
    "a third shuffled": (lambda t: t | {"y": shuffled(t["y"], 3)}, "other targets now"),
    "new rows inverted": (lambda t: joined(t, inverted(loans(150, 1))), "worse than a constant guess"),
    "blank": (lambda t: t | {"debt": t["debt"] * np.nan}, "has gone blank: 'debt'"),
    "gone": (lambda t: {k: v for k, v in t.items() if k != "debt"}, "is gone: 'debt'"),
    "constant": (lambda t: t | {"debt": t["debt"] * 0}, "holds one value: 'debt'"),
    "shuffled column": (lambda t: t | {"debt": shuffled(t["debt"])}, "far less can be learned"),
    "swapped": (lambda t: t | {"debt": t["age"], "age": t["debt"]}, "on this data"),
    "units": (lambda t: t | {"debt": t["debt"] * 1.6}, "'debt' seem to be in other units"),
    "shares": (lambda t: rows(t, (t["y"] == 0) | (t["noise"] > 0.7)), "shares have jumped"),
    "cut short": (lambda t: rows(t, slice(500)), "it had 500, and"),
}


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_export_is_held_back(remote, live, kind):
    spoil, why = BROKEN[kind]
    result = remote.train(live, spoil(loans()))
    assert why in result.held_back and not result.live
    assert ("other units" in result.held_back) == (kind == "units")


def spending(seed):
    """Accounts spend nothing or plenty, so a model of them shrugs off larger numbers."""
    random = np.random.default_rng(seed)
    active = random.random(1500) < 0.7
    return {"spend": active * random.uniform(20, 60, 1500), "noise": random.random(1500), "y": active * 1}


def test_other_units_are_held_back_though_they_do_the_live_version_no_harm(remote, name):
    remote.train(name, spending(0), target="y", members=2)
    table = spending(1)
    result = remote.train(name, table | {"spend": 4 * table["spend"]})
    assert "'spend' seem to be in other units" in result.held_back
    for_callers = remote.compare(f"{name}@1", f"{name}@2", spending(2))
    assert for_callers.second_loss > 10 * for_callers.first_loss


def test_other_units_go_live_in_a_column_that_does_not_matter(remote, live):
    table = loans(seed=1)
    assert remote.train(live, table | {"noise": 1.8 * table["noise"]}).held_back == ""


def test_values_that_have_truly_grown_are_not_other_units(remote, name):
    def priced(scale, seed):
        random = np.random.default_rng(seed)
        size, place = scale * random.lognormal(0, 0.5, 1500), random.normal(0, 1.5, 1500)
        return {"size": size, "place": place, "y": np.log(size) + place + random.normal(0, 0.3, 1500)}

    remote.train(name, priced(1, 0), target="y", **SMALL)
    assert remote.train(name, priced(1.7, 1)).held_back == ""


def test_ordinary_exports_go_live_even_after_a_broken_one(remote, live):
    first, more = loans(), loans(seed=1)
    assert not remote.train(live, first | {"debt": first["debt"] * np.nan}).live
    appended = joined(first, rows(more, slice(600)))
    drifted = loans(seed=2) | {"debt": loans(seed=2)["debt"] + 1}
    results = [
        remote.train(live, each) for each in (first, appended, rows(appended, slice(400, None)), drifted)
    ]
    assert [each.held_back for each in results] == [""] * 4
    assert results[0].details.comparison is None and 0 < results[1].details.comparison.rows <= 600


def test_a_worse_model_of_good_data_is_held_back(remote, live):
    remote.train(live, loans())  # a loaded version does not know which rows it was scored on
    assert "on the same held-out rows" in remote.train(live, loans(), columns={"debt": "ignored"}).held_back
    result = remote.train(live, loans(seed=1), columns={"debt": "ignored"})
    assert "rows that neither learned" in result.held_back and "mattered" not in result.held_back


def test_rows_that_only_look_new_do_not_count_against_the_new_version(remote, name):
    table = loans(300) | {f"n{i}": np.random.default_rng(i + 9).random(300) for i in range(12)}
    remote.train(name, table, target="y", members=2, hidden=[64], epochs=60)
    assert remote.train(name, table | {"age": table["age"] + 0.02}).held_back == ""


def test_small_noisy_tables_are_not_held_back_for_noise(remote, name):
    results = [remote.train(name, loans(80, seed), target="y", **SMALL) for seed in range(8)]
    assert [each.held_back for each in results] == [""] * 8


def test_a_version_with_no_profile_is_compared_by_its_scores(remote, name, model_file, tmp_path):
    remote.load(name, edited(model_file, tmp_path / "old.json", lambda notes: notes.pop("profile")))
    for kind in ("inverted", "blank", "units", "shares", "cut short"):
        assert not remote.train(name, BROKEN[kind][0](loans())).live, kind
    assert remote.train(name, loans(seed=1)).live


def test_load_and_tune_pass_the_gate(remote, live, tmp_path):
    poor = remote.train(unique_name(), loans() | {"debt": shuffled(loans()["debt"])}, target="y", **SMALL)
    remote.save(poor.network, tmp_path / "poor")
    assert "far less can be learned" in remote.load(live, tmp_path / "poor").held_back
    assert "other targets now" in remote.tune(live, inverted(loans()), trials=1).held_back


def test_an_alias_is_compared_with_its_own_version_or_else_with_live(remote, live):
    assert f"{live}@1 learned" in remote.train(live, inverted(loans()), alias="other").held_back
    remote.promote(f"{live}@2", "other")
    assert remote.train(live, inverted(loans()), alias="other").alias == "other"


def test_compare_says_how_many_rows_a_version_has_learned(remote, live):
    assert "trained on about 100%" in remote.compare(live, live, loans()).remarks[0]
    assert remote.compare(live, live, loans(seed=1)).remarks == []


def test_a_damaged_profile_is_refused(remote, name, model_file, tmp_path):
    path = edited(
        model_file, tmp_path / "bad.json", lambda notes: notes["profile"]["held_out"].update(rows=0)
    )
    with pytest.raises(InvalidInputError, match="notes are damaged"):
        remote.load(name, path)


def rare(seed=0, count=2000):
    """One row in forty is positive, which is too few for a loss to show much."""
    random = np.random.default_rng(seed)
    size, own, other = random.normal(size=(3, count))
    y = 1 * (size + random.normal(size=count) > 2.8)
    return {"size": np.exp(size), "depth": 3 + size + own, "other": other, "y": y}


def test_breakages_are_found_with_few_labels(remote, name):
    table, fresh = rare(), rare(1)
    remote.train(name, table, target="y", **SMALL)
    for why, broken in {
        "has gone blank: 'size'": table | {"size": table["size"] * np.nan},
        "as if it were shuffled: 'size'": fresh | {"size": shuffled(fresh["size"])},
        "changed places": fresh | {"size": fresh["depth"], "depth": fresh["size"]},
        "shares have jumped": table | {"y": table["y"] * (np.arange(2000) % 3 > 0)},
    }.items():
        assert why in remote.train(name, broken).held_back
    corrected = table | {"y": table["y"] * (np.arange(2000) > 150)}
    assert [remote.train(name, each).held_back for each in (corrected, fresh)] == ["", ""]


def test_a_version_with_no_skill_still_guards_its_data_but_blocks_no_good_export(remote, name):
    def noise(seed):
        return loans(200, seed) | {"y": np.random.default_rng(seed + 50).normal(size=200)}

    remote.train(name, noise(0), target="y", **SMALL)
    assert "has gone blank" in remote.train(name, noise(0) | {"debt": np.full(200, np.nan)}).held_back
    assert [remote.train(name, noise(seed)).held_back for seed in range(1, 5)] == [""] * 4


def reviews(random):
    good, fillers = random.integers(2, size=800), [a + b + "ing" for a in "bcdfg" for b in "aeiou"]
    words = zip(np.array(["dreadful", "splendid"])[good], random.choice(fillers, (800, 5)), strict=True)
    texts = np.array([" ".join([word, *others]) for word, others in words])
    return {"key": texts, "y": good ^ (random.random(800) < 0.1)}


def amounts(random):
    key = random.normal(size=800)
    return {"key": key, "y": np.exp(key + 0.3 * random.normal(size=800)) * (random.random(800) < 0.9)}


def stores(random):
    store = random.integers(200, size=2000)
    sales = np.random.default_rng(7).normal(size=200)[store] + 0.3 * random.normal(size=2000)
    return {"key": np.char.add("store ", store.astype(str)), "y": sales}


def tags(random):
    key = random.normal(size=800)
    return {"key": key, "y": key + 0.3 * random.normal(size=800) > 0, "z": key > 0.7}


@pytest.mark.parametrize("make", [reviews, amounts, stores, tags])
def test_every_kind_of_model_is_judged(remote, name, make):
    def export(seed):
        table = make(random := np.random.default_rng(seed))
        return table | {"noise": random.random(len(table["y"]))}

    first, second = export(0), export(1)
    targets = [each for each in ("y", "z") if each in first]
    remote.train(name, first, target=targets, members=5, hidden=[16], epochs=10)
    assert "is gone: 'key'" in remote.train(name, {k: v for k, v in second.items() if k != "key"}).held_back
    assert "on this data" in remote.train(name, second | {"key": shuffled(second["key"])}).held_back
    result = remote.train(name, second)
    assert result.live and result.details.comparison.rows > 20

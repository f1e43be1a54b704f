import math
import tracemalloc
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import nn_core
from nn_core import InputError, explain
from nn_core.data.columns import as_table
from nn_core.evaluation.reasons import Explainer
from support.core import BRIEF, blobs, customers, pair_table, reviews, seasons, symptoms

ALL = 10**6
LEARNED = {"members": 1, "hidden": (32,), "epochs": 40}


def rows_of(table, rows):
    return {name: np.asarray(column)[rows] for name, column in table.items()}


def effects_of(explanation, names):
    by_column = {reason.column: reason.effect for reason in explanation.reasons}
    return np.array([by_column[name] for name in names])


def shapley(model, row, background):
    """Exact values for the last output, from every set of columns, by the definition."""
    count, size = len(row), len(next(iter(background.values())))
    worth = {}
    for held in product([False, True], repeat=count):
        mixed = {
            name: row[name].repeat(size, axis=0) if own else background[name]
            for name, own in zip(row, held, strict=True)
        }
        worth[held] = model.predict(mixed)[:, -1].mean()
    values = np.zeros(count)
    for held, column in product(worth, range(count)):
        if not held[column]:
            gain = worth[(*held[:column], True, *held[column + 1 :])] - worth[held]
            values[column] += gain / count / math.comb(count - 1, sum(held))
    return values


def loans(rows=400):
    """A skewed amount, a mostly zero one, a category, a gap and two related columns, which interact."""
    rng = np.random.default_rng(1)
    income, plan = rng.lognormal(0, 0.6, rows), rng.choice(["a", "b", "c"], rows, p=[0.7, 0.2, 0.1])
    debt, late = income * rng.lognormal(0, 0.5, rows), rng.poisson(3, rows) * (rng.random(rows) < 0.15)
    age = np.where(rng.random(rows) < 0.2, np.nan, rng.uniform(20, 70, rows))
    risk = np.log(debt / income**2) + 0.6 * late + 1.5 * (plan == "c") * (income < 1) + np.isnan(age)
    return {"income": income, "debt": debt, "late": late, "plan": plan, "age": age}, risk


def test_a_plain_networks_short_matrix_is_compared_with_rows_like_trainings():
    x = np.random.default_rng(0).normal([5, -3, 0], 1, (400, 3))
    model = nn_core.train(x, x @ [1, -1, 1], model=nn_core.create("3,1"), epochs=20).model
    assert explain(model, x[:1])[0][0].typical == pytest.approx(model.predict(x).mean(), rel=0.01)


def test_an_explainer_knows_how_much_it_will_keep():
    table = {"vector": np.random.default_rng(0).normal(size=(40, 1000)), "age": np.arange(40.0) % 7}
    model, row = nn_core.train(table, table["age"], **BRIEF).model, as_table(rows_of(table, [0]))
    Explainer(model).explain(row, 1)  # so that the model has made all that it keeps itself
    explainer = Explainer(model)
    tracemalloc.start()
    explainer.explain(row, 1)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept == pytest.approx(explainer.kept_bytes, rel=0.1)


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_reasons_follow_exact_shapley_values_from_real_training_rows(task):
    table, risk = loans()
    model = nn_core.train(table, risk if task == "regression" else risk > 1, **LEARNED).model
    exact = np.array([shapley(model, rows_of(table, [row]), table) for row in range(20)])
    for each, agreement, error in (model, 0.9, 0.15), (replace(model, profile=None), 0.7, 0.45):
        found = np.array([effects_of(own, table) for (own,) in explain(each, rows_of(table, range(20)), ALL)])
        assert (np.abs(found).argmax(axis=1) == np.abs(exact).argmax(axis=1)).mean() >= agreement
        assert np.abs(found - exact).sum() < error * np.abs(exact).sum()


@pytest.mark.parametrize("as_matrix", [False, True])
def test_a_rare_class_that_no_one_column_marks_has_its_share_of_the_background(as_matrix):
    rng = np.random.default_rng(0)
    rare = rng.random(2000) < 0.04
    x = np.where(
        rare[:, None], rng.normal([1.3, -1.3, 1.3, -1.3], 0.15, (2000, 4)), rng.normal(size=(2000, 4))
    )
    inputs = x if as_matrix else dict(zip("abcd", x.T, strict=True))
    model = nn_core.train(inputs, rare, **LEARNED).model
    ((found,),) = explain(model, x[:1])
    # Columns drawn each by itself would give a small part of this.
    assert found.typical == pytest.approx(model.predict(x)[:, -1].mean(), rel=0.2)


@pytest.mark.parametrize("task", ["two classes", "balanced", "three classes", "a rare yes", "a rare no"])
def test_a_rare_class_that_words_mark_has_its_share_of_the_background(task):
    texts, praised = reviews(4000)
    rng = np.random.default_rng(0)
    kept = ~praised | (rng.random(4000) < 0.15)
    table, praised = {"review": np.array(texts, object)[kept]}, praised[kept]
    early = np.array([text < "h" for text in table["review"]])
    target, output = {
        "two classes": (np.where(praised, "praise", "a"), "praise"),
        "balanced": (np.where(praised, "praise", "a"), "praise"),
        "three classes": (np.where(praised, "praise", np.where(early, "a", "b")), "praise"),
        "a rare yes": ({"early": early, "praise": praised}, "praise"),
        "a rare no": ({"early": early, "plain": ~praised}, "plain"),
    }[task]
    data = nn_core.Dataset(table, target, class_weights="balanced" if task == "balanced" else None)
    model = nn_core.train(data, members=1, epochs=15).model
    ((found,),) = explain(model, rows_of(table, [0]), output=output)
    typical = 1 - found.typical if output == "plain" else found.typical
    assert typical == pytest.approx(praised.mean(), rel=0.25)


def test_the_joint_effect_of_two_inputs_is_shared_exactly_and_an_unread_one_has_none():
    rng = np.random.default_rng(0)
    weights = [(rng.normal(size=(5, 3)) * [1, 0, 1], rng.normal(size=5)), (rng.normal(size=(1, 5)), [0])]
    model, row = nn_core.create("3,5:tanh,1", weights=weights), [0.5, 7, -2]
    zero, first, second, both = model.predict([[0, 0, 0], [0.5, 0, 0], [0, 0, -2], row])[:, 0]
    expected = [(first - zero + both - second) / 2, 0, (second - zero + both - first) / 2]
    ((found,),) = explain(model, [row], 3)
    np.testing.assert_allclose(effects_of(found, ["input_0", "input_1", "input_2"]), expected, atol=1e-12)
    assert found.typical == pytest.approx(zero) and (found.reasons[2].value, found.reasons[2].effect) == (
        7,
        0,
    )


def holds_together(model, table):
    found, answers = explain(model, rows_of(table, range(6)), 2), model.predict(rows_of(table, range(6)))
    for row, explanations in enumerate(found):
        assert explain(model, rows_of(table, [row]), 2) == [explanations]
        for each in explanations:
            effects = [reason.effect for reason in each.reasons]
            assert each.answer == answers[row, model.output_names.index(each.output)]
            assert each.typical + sum(effects) + each.rest == pytest.approx(each.answer, rel=1e-12, abs=1e-12)
            assert effects == sorted(effects, key=abs, reverse=True)
    return found


@pytest.mark.parametrize("has_profile", [True, False])
def test_effects_add_up_and_are_the_same_alone_as_in_a_batch(trained, has_profile):
    model, table = trained
    holds_together(model if has_profile else replace(model, profile=None), table)


def test_a_date_or_a_vector_is_one_column_with_its_own_value(models):
    model, table = models["regression"]
    row = int(np.isnan(table["age"]).argmax())
    ((found,),) = explain(model, rows_of(table, [row]), ALL)
    values = {reason.column: reason.value for reason in found.reasons}
    assert values.pop("joined").date() == table["joined"][row].item() and found.rest == 0
    assert values == {"age": None} | {name: table[name][row].tolist() for name in ("plan", "active", "taste")}


def test_codes_with_statistics_and_a_date_with_a_trend():
    model = nn_core.train(*pair_table(4000), epochs=5).model
    found = holds_together(model, pair_table(10, odd=True)[0])
    assert model.statistics and {r.column for (each,) in found for r in each.reasons} <= {
        "shop",
        "price",
        "item",
    }
    model = nn_core.train(*seasons("added")[:2], epochs=10).model
    days = {"day": np.datetime64("2025-01-01") + 30 * np.arange(6), "shop": ["a"] * 6}
    effects = [effects_of(each, days) for (each,) in holds_together(model, days)]
    assert model.head.trend and all(day > 60 and -65 < shop < -35 for day, shop in effects)


def test_which_output_is_explained(models):
    def outputs(model, table, **options):
        return [[each.output for each in row] for row in explain(model, rows_of(table, range(5)), **options)]

    assert outputs(*models["classification"]) == [[True]] * 5
    assert outputs(*models["classification"], output="false") == [[False]] * 5
    model, table = models["plain"]
    assert outputs(model, table) == [[label] for label in model.classify(blobs()[0][:5]).labels]
    x, targets, _ = symptoms(200)
    model = nn_core.train(x, targets, **BRIEF).model
    assert [each.output for each in holds_together(model, {"": x})[0]] == list(targets)
    assert outputs(model, {"": x}, output="rash") == [["rash"]] * 5
    with pytest.raises(InputError, match="there is no 'itch'; choose from"):
        explain(model, x, output="itch")


@pytest.mark.parametrize("script", [{}, {"letters": "".join(map(chr, range(0x4E00, 0x4F00))), "gap": ""}])
def test_the_words_that_moved_an_answer(script):
    texts, praised = reviews(600, **script)
    table = {"noise": np.random.default_rng(0).normal(size=600), "review": texts}
    model = nn_core.train(table, praised, members=1, epochs=15).model
    plain = " ".join(text for text, good in zip(texts, praised, strict=True) if not good)
    found = holds_together(model, rows_of(table, praised))
    for (each,) in found:
        word, effect = next(iter(each.reasons[0].words.items()))
        assert each.reasons[0].column == "review" and word in each.reasons[0].value and effect > 0
        assert script or word not in plain
        assert not each.reasons[1].words
    odd = ["", None, " ", texts[0][:5], "\N{SNOWMAN} " + texts[0][:2], " ".join(texts[:60])]
    for (each,) in holds_together(model, {"noise": np.zeros(6), "review": np.array(odd, object)})[3:5]:
        (text,) = (reason for reason in each.reasons if reason.column == "review")
        assert sum(text.words.values()) == pytest.approx(text.effect)


def test_memory_grows_neither_with_rows_times_probes_nor_with_classes():
    model, x = nn_core.create("12,4,5000:softmax"), np.random.default_rng(0).normal(size=(4, 12))
    explain(model, x[:1], output="output_7")
    tracemalloc.start()
    explain(model, x, output="output_7")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 << 20  # one row's probes alone have over 60 MB of outputs


@pytest.mark.parametrize(
    ("layers", "reasons", "complaint"),
    [
        ("2,1", 0, "must be 1 or more"),
        ("2,101", 1, "at most 100 outputs .* name one"),
        ("20000,1", 1, "with 20,000 columns, this model is too large to explain"),
    ],
)
def test_refusals(layers, reasons, complaint):
    with pytest.raises(InputError, match=complaint):
        explain(nn_core.create(layers), np.zeros((1, int(layers.split(",")[0]))), reasons)


def test_a_probe_that_overflows_is_blamed_on_its_row():
    model = nn_core.create("2,1,1", weights=[([[1, -1]], [0]), ([[1e30]], [0])])
    with pytest.raises(InputError, match="row 2 has values too large to explain"):
        explain(model, [[1, 1], [1e30, 1e30]])


def test_no_rows(models):
    assert explain(models["regression"][0], rows_of(customers()[0], slice(0))) == []

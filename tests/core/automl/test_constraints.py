"""Increasing and decreasing columns: no answer moves the wrong way, not even by its last bit."""

import json
from dataclasses import replace

import msgspec
import numpy as np
import onnxruntime
import pytest

import nn_core
from nn_core import InputError, ModelFileError
from nn_core.data.columns import as_table
from nn_core.export import to_onnx
from nn_core.features.rows import RowEncoder
from nn_core.model.intervals import Residuals
from nn_core.model.trend import Trend
from nn_core.networks.monotone import inplace_fit_signs
from nn_core.tuning import tune
from support.core import BRIEF, customers, pair_table, reviews, seasons

BOTH = {"increasing": ["up"], "decreasing": ["down"]}


def wavy(rows=400, seed=0):
    """A target that goes both ways in every column, so that only the constraints keep a model from it."""
    rng = np.random.default_rng(seed)
    up, down, free = rng.normal(size=(3, rows))
    shop = rng.choice(["x", "y", "z"], rows)
    y = up + 2 * np.sin(3 * up) - down * (1 + 2 * free) + (shop == "x") + rng.normal(size=rows) / 3
    return {"free": free, "up": np.where(rng.random(rows) < 0.05, np.nan, up), "shop": shop, "down": down}, y


def sweep(table, column, seed=0, rows=6):
    """A few rows, some of them wild, each at many rising values of the column; and how many values."""
    rng = np.random.default_rng(seed)
    seen = rng.choice(table[column][table[column] == table[column]], 20).astype(float)
    far = np.outer([-1, 1], [0, 1.7e308, *np.geomspace(1e-300, 1e300, 21), *np.geomspace(1, 1e8, 100)])
    close = seen[:, None] + seen.std() * 4e-8 * np.arange(-10, 10)  # a float32's last digit apart
    values = np.sort(np.concatenate([far.ravel(), close.ravel(), np.linspace(seen.min(), seen.max(), 100)]))
    picked = {name: np.asarray(each)[rng.integers(len(each), size=rows)] for name, each in table.items()}
    for each in picked.values():
        if each.dtype.kind == "f":
            each[:2] = rng.choice([np.nan, -1e30, 1e30, 1e3], each[:2].shape)
        elif each.dtype.kind == "U":
            each[0] = "?"
        elif each.dtype.kind == "M":
            each[:3] += 900
    swept = {name: each.repeat(len(values), axis=0) for name, each in picked.items()}
    return swept | {column: np.tile(values, rows)}, len(values)


def assert_monotone(answer, table, increasing=(), decreasing=()):
    for direction, columns in ((1, increasing), (-1, decreasing)):
        for column in columns:
            swept, count = sweep(table, column)
            answers = answer(swept)
            steps = direction * np.diff(answers.reshape(len(answers) // count, count, -1), axis=1)
            assert steps.min() >= 0, column
            assert steps.max() > 0, column


def rising(model, answers):
    """The answers, with the other class's probability negated."""
    return answers * np.where(np.arange(2) == model.head.positive(), 1, -1) if model.head.classes else answers


def assert_keeps(model, table, **constraints):
    assert_monotone(lambda rows: rising(model, model.predict(rows)), table, **constraints)
    if model.head.has_quantiles:
        assert_monotone(
            lambda rows: model.predict_quantiles(rows, [0.01, 0.3, 0.5, 0.9]), table, **constraints
        )
        assert_monotone(lambda rows: np.hstack(model.predict_interval(rows, 0.9)), table, **constraints)


TARGETS = {
    "numbers": lambda y: np.column_stack([y, y**3]),
    "amounts": lambda y: np.exp(y / 2) * (y > -1),
    "two classes": lambda y: np.where(y > 0, "yes", "no"),
    "a rare first class": lambda y: np.where(y > 1, "bad", "good"),
    "yes/no targets": lambda y: {"high": y > 1, "odd": np.abs(y) > 1},
}


@pytest.fixture(scope="module", params=TARGETS)
def trained(request):
    table, y = wavy(900)
    targets = TARGETS[request.param](y)
    options = BRIEF | {"hidden": (16, 12), "members": 6}
    return nn_core.train(table, targets, **BOTH, **options).model, table, targets


def test_no_answer_moves_the_wrong_way(trained):
    model, table, _ = trained
    assert_keeps(model, table, **BOTH)


def test_without_constraints_the_same_sweep_fails():
    table, y = wavy()
    with pytest.raises(AssertionError):
        assert_keeps(nn_core.train(table, y, **BRIEF).model, table, **BOTH)


def test_any_weights_within_the_bounds_are_monotone(trained, tmp_path):
    model, table, _ = trained
    nn_core.save(model, tmp_path / "model")
    model, rng = nn_core.load(tmp_path / "model"), np.random.default_rng(0)
    for member in model.members:
        member.parameters[:] = rng.normal(0, 0.5, len(member.parameters))
        inplace_fit_signs(member)
    assert_monotone(lambda rows: rising(model, model.predict(rows)), table, **BOTH)


def test_the_export_agrees_and_is_monotone(trained):
    model, table, _ = trained
    session = onnxruntime.InferenceSession(to_onnx(model))

    def answer(rows):
        feeds = {
            name: each.astype(object if name == "shop" else float)[:, None] for name, each in rows.items()
        }
        return session.run(["probabilities" if model.head.classes else "values"], feeds)[0]

    np.testing.assert_allclose(answer(table), model.predict(table), rtol=1e-4, atol=1e-4)
    assert_monotone(lambda rows: rising(model, answer(rows)), table, **BOTH)


def test_a_lone_row_is_encoded_as_in_a_table(trained):
    encoder = trained[0].encoder
    for value in np.geomspace(0.1, 1e5, 30):
        row = {"free": 0.5, "up": value, "shop": "x", "down": -value}
        assert (RowEncoder(encoder).encode([row]).x == encoder.encode(as_table([row])).x).all()


def test_a_warm_start_keeps_the_constraints_and_cannot_change_them(trained):
    model, table, targets = trained
    contrary = table | {"up": table["down"], "down": np.nan_to_num(table["up"])}
    result = nn_core.train(contrary, targets, model=model, epochs=2, increasing="up")
    assert_keeps(result.model, table, **BOTH)
    assert {name: result.settings[name] for name in BOTH} == BOTH
    for change in ({"increasing": ["up", "free"]}, {"decreasing": []}):
        with pytest.raises(InputError, match="a warm start keeps the model's constraints"):
            nn_core.train(table, targets, model=model, **change)


@pytest.mark.parametrize(
    "options",
    [
        {"embeddings": False, "members": 3, "optimizer": "sgd", "batch_size": 1, "momentum": 0}
        | {"weight_decay": 0, "averaging": 0},
        {"hidden": (1,), "dropout": 0.2, "l1": 0.001, "clip_norm": 1, "loss": "huber"},
        {"hidden": (40, 40), "batch_size": 0, "bfloat16": True, "learning_rate": 0.1},
    ],
)
def test_any_way_of_training_keeps_them(options):
    table, y = wavy()
    assert_keeps(nn_core.train(table, y, **BOTH, **BRIEF | options).model, table, **BOTH)


def test_tuning_keeps_them():
    table, y = wavy(200)
    assert_keeps(tune(table, y > 0, trials=3, epochs=3, hidden=(16,), **BOTH).model, table, **BOTH)


def test_a_constrained_number_is_no_code_and_no_id():
    table, y = pair_table(3000)
    table |= {"row_id": np.arange(3000.0), "branch": table["shop"]}
    constraints = {"increasing": ["shop", "price"], "decreasing": ["row_id"]}
    model = nn_core.train(table, y, **constraints, **BRIEF | {"members": 3}).model
    assert model.statistics and [each.name for each in model.encoder.coded] == ["item", "branch"]
    assert_keeps(model, table, **constraints)


def test_they_hold_beside_a_trend():
    table, y, _ = seasons("in proportion")
    table["price"] = np.random.default_rng(0).uniform(1, 2, len(y))
    model = nn_core.train(table, y - 30 * table["price"], decreasing="price", **BRIEF | {"epochs": 10}).model
    assert model.head.trend
    assert_keeps(model, table, decreasing=["price"])


def test_they_hold_beside_text_and_for_a_boolean():
    (texts, praised), (table, y) = reviews(400), wavy()
    table |= {"review": np.array(texts), "member": y > 0}
    model = nn_core.train(table, praised | (y > 1), increasing=["up", "member"], **BRIEF).model
    assert model.encoder.terms
    assert_keeps(model, table, increasing=["up"])
    no, yes = (model.predict(table | {"member": np.full(400, each)})[:, 1] for each in (False, True))
    assert (yes >= no).all() and (yes > no).any()


def test_it_learns_steps_bends_and_interactions():
    def truth(a, b, c):
        return np.tanh(4 * a) + np.maximum(a, 0) * np.sin(2 * c) ** 2 + np.minimum(a, -b) + np.cos(2 * c)

    rows, fresh = (
        dict(zip("abc", each, strict=True)) for each in np.random.default_rng(0).normal(size=(2, 3, 2000))
    )
    model = nn_core.train(rows, truth(**rows), increasing="a", decreasing="b", members=1).model
    assert np.mean((model.predict(fresh)[:, 0] - truth(**fresh)) ** 2) < 0.008 * truth(**fresh).var()


def test_monotone_quantiles_only_widen_and_never_cross():
    rng = np.random.default_rng(0)
    predictions = rng.uniform(0, 1, (4000, 1))
    free = Residuals.fit(predictions, predictions + 5 * np.sin(6 * predictions) * rng.normal(size=(4000, 1)))
    monotone = free.made_monotone()
    assert monotone.is_monotone and not free.is_monotone
    before, after = (
        each.at([0.05, 0.4, 0.6, 0.95], np.sort(predictions, axis=0)) for each in (free, monotone)
    )
    assert np.diff(after, axis=0).min() >= 0 and np.diff(after, axis=2).min() >= 0
    assert ((after - before) * [-1, -1, 1, 1]).min() > -1e-12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"increasing": ["plan"]}, "increasing: 'plan' is a category or text"),
        ({"decreasing": ["joined"]}, "decreasing: 'joined' is a date"),
        ({"increasing": ["taste"]}, "'taste' is a vector"),
        ({"increasing": ["aeg"]}, "'aeg' is not an input column; the inputs are 'age'"),
        ({"increasing": ["age"], "decreasing": ["age"]}, "choose one direction"),
        ({"increasing": 3}, "give the names of columns"),
        ({"increasing": ["age"], "task": "classification"}, "two classes to predict, not '0', '1', '2', '3'"),
        ({"increasing": ["age"], "model": nn_core.create("1,1")}, "only an automatic network"),
    ],
)
def test_what_cannot_be_constrained_is_refused(options, message):
    table, y = customers()
    with pytest.raises(InputError, match=message):
        nn_core.train(table, y // 30, **{"task": "regression"} | options)


def _turn_a_weight(model, arrays):
    arrays["member1.weights1"]["values"][0][1] = (
        -0.001 if model["head"].get("constrained_class", 1) else 0.001
    )


def _feed_a_free_unit(model, arrays):
    arrays["member1.weights2"]["values"][2][0] = 0.001


def _turn_a_bin(model, arrays):
    arrays["member1.bins"]["values"] = [-0.001] * len(arrays["member1.bins"]["values"])


def _turn_a_gate(model, arrays):
    arrays["member1.gates"]["values"][1] = -1


def _turn_the_scale(model, arrays):
    arrays[model["encoder"]["scaling"]["factors"]]["values"][1] *= -1


@pytest.mark.parametrize(
    "edit",
    [
        _turn_a_weight,
        _feed_a_free_unit,
        _turn_a_bin,
        _turn_a_gate,
        _turn_the_scale,
        lambda model, _: model["encoder"]["features"][0].update(direction=1),
        lambda model, _: model["encoder"]["features"][2].update(direction=1),
        lambda model, _: model["members"][0]["layers"][0].update(activation="silu"),
        lambda model, _: model["members"][0].pop("directions"),
        lambda model, _: model["head"].pop("monotone"),
    ],
)
def test_a_file_that_only_claims_constraints_is_refused(trained, tmp_path, edit):
    nn_core.save(trained[0], path := tmp_path / "model.json")
    content = json.loads(path.read_text())
    del content["checksum"]
    edit(content["model"], content["arrays"])
    path.write_text(json.dumps(content))
    with pytest.raises(ModelFileError, match=r"increasing (and|or) decreasing"):
        nn_core.load(path)


def test_a_head_that_could_turn_the_answer_is_refused():
    table, y = wavy()
    model = nn_core.train(table, y, **BRIEF, **BOTH).model
    falling = Residuals(np.array([[0.0, 1.0]]), np.array([[[0.0, 1.0], [-2.0, 1.0]]]))
    for change in (
        {"spreads": (-1.0,)},
        {"residuals": falling},
        {"trend": Trend(0, 1.0, 2.0, (0.0,), (-5.0,), (0.0,))},
        {"trend": Trend(1, 1.0, 2.0, (-5.0,), (0.0,), (0.0,))},
        {"quantiles": nn_core.train(*wavy(900), **BRIEF | {"members": 6}).model.head.quantiles},
    ):
        with pytest.raises(InputError, match="increasing and decreasing"):
            replace(model, head=msgspec.structs.replace(model.head, **change))


def test_the_constrained_class_must_be_the_one_that_was_built_for(trained):
    head = trained[0].head
    with pytest.raises(InputError, match=r"constrained class|increasing and decreasing"):
        replace(trained[0], head=msgspec.structs.replace(head, constrained_class=1 - head.constrained_class))

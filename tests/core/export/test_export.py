"""Exported models in ONNX Runtime, against the core's own answers."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import nn_core
from nn_core import InputError, Model, Task
from nn_core.data.columns import Categories, Kind, as_table
from nn_core.export import members, to_onnx
from nn_core.export.kinds import ONNX_KINDS
from nn_core.features.encoder import Encoder, Scaling
from nn_core.features.kinds.category import CategoryFeature
from nn_core.features.kinds.datetime import DateFeature
from nn_core.features.selection import choose_features
from nn_core.kernels.activations import ACTIVATIONS
from nn_core.model.outputs import OutputHead, Residuals
from nn_core.networks.architecture import Architecture, Embedding, Layer
from nn_core.networks.network import Network
from support.core import BRIEF, pair_table, sales, seasons, symptoms

ROWS = 60
WORDS = [*" " * 4, *"好吃!,'😀", "late ", "Refund ", "été ", "нет ", "नमस्ते", "42", "a", "x" * 30, "wide "]
onnxruntime.set_default_logger_severity(4)


class Exported:
    def __init__(self, model, **options):
        data = to_onnx(model, **options)
        self.file = onnx.load_from_string(data)
        onnx.checker.check_model(self.file, full_check=True)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(data, settings)
        self.metadata = {each.key: json.loads(each.value) for each in self.file.metadata_props}

    def run(self, feeds):
        names = [each.name for each in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, feeds), strict=True))

    def answer(self, table):
        """Feeds it as its metadata says."""
        return self.run({each["input"]: feed(table[each["name"]], each) for each in self.metadata["columns"]})


def feed(column, about):
    if about["kind"] in ("category", "text"):
        column = np.array([*column.levels, ""], object)[column.codes]
    elif about["kind"] in ("date", "time"):
        column = (column - np.zeros(1, column.dtype)) / np.timedelta64(1, "s")
    else:
        column = np.asarray(column, float)
    return column.reshape(-1, about["width"])


def assert_agrees(model, table, **options):
    answer, expected = Exported(model, **options).answer(table), model.predict(table)

    def assert_close(name, wanted):
        np.testing.assert_allclose(
            answer[name], wanted, rtol=1e-5, atol=1e-5 * max(model.head.spreads or [1])
        )

    if model.head.task is not Task.CLASSIFICATION or not model.automatic:
        assert_close("values", expected)
    if "quantiles" in options:
        assert_close("quantiles", model.predict_quantiles(table, options["quantiles"]))
    if model.head.has_quantiles:
        bounds = model.predict_interval(table, options.get("interval", 0.9))
        assert_close("lower", bounds[0])
        assert_close("upper", bounds[1])
    if model.head.task not in (Task.REGRESSION, Task.MULTILABEL):
        decided = model.decide(expected)
        assert_close("probabilities", decided.probabilities)
        assert answer["class_index"].tolist() == decided.indices.tolist()
        assert answer["label"].tolist() == ["" if each is None else str(each) for each in decided.labels]
    return answer


def random_column(kind, random, *, fresh):
    """A `fresh` one has gaps for certain, and values that training did not see."""
    gaps = random.random(ROWS) < (0.15 if fresh or random.random() < 0.5 else 0)
    if kind == "category":
        levels = ["red", "Green", "dark blue", "7", *["mauve", " RED", "dark  Blue", "7.0"] * fresh]
        return Categories(np.where(gaps, -1, random.integers(len(levels), size=ROWS)).astype("i4"), levels)
    if kind == "text":
        words = [*WORDS, *["unseen", "ÉTÉ", "\0", "\U0001d4b3", "\t\u2009", "\uff57ide", "x" * 31] * fresh]
        cells = ["".join(random.choice(words, random.integers(12)).tolist()) for _ in range(ROWS)]
        return Categories.of(np.where(gaps, None, cells))
    column = {
        "number": lambda: random.lognormal(0, 1 + 2 * fresh, ROWS) + 1e9,
        "boolean": lambda: random.integers(2, size=ROWS).astype(float),
        "vector": lambda: random.normal(size=(ROWS, 3)),
        "date": lambda: random.integers(-(10**9), 10**9, ROWS).astype("M8[s]"),
        "time": lambda: random.integers(86_400, size=ROWS).astype("m8[s]"),
        # Of these, the cosines differ only by their rounding, which the scaling magnifies.
        "shift": lambda: random.choice([6, 18], ROWS).astype("m8[h]"),
    }[kind]()
    column[gaps] = "NaT" if column.dtype.kind in "Mm" else np.nan
    return column


def random_member(encoder, last, random):
    embeddings = [
        Embedding(encoder.numbers + index, len(each.levels) + 1, int(random.choice([4, 8, 12])))
        for index, each in enumerate(encoder.coded)
    ]
    for column, terms in enumerate(encoder.terms.values(), encoder.numbers + len(encoder.coded)):
        width = int(random.choice([4, 20] + [0] * bool(embeddings)))
        embeddings.append(Embedding(column, len(terms), width, bag=True, rate=1.0))
    for column in random.integers(encoder.numbers, size=random.integers(5)) if encoder.numbers else ():
        knots = np.unique(random.normal(size=random.choice([2, 3, 17, 64])).astype("f4")).tolist()
        embeddings.insert(random.integers(len(embeddings) + 1), Embedding(int(column), knots=tuple(knots)))
    smooth = sorted(ACTIVATIONS.keys() - {"step"})  # at its edge, a step magnifies rounding without bound
    hidden = [
        Layer(int(random.integers(2, 9)), str(random.choice(smooth))) for _ in range(random.integers(4))
    ]
    gated = bool(embeddings) or random.random() < 0.5
    network = Network(Architecture(encoder.numbers, (*hidden, last), tuple(embeddings), gated))
    network.parameters[:] = random.normal(0, 0.5, len(network.parameters))
    return network


def random_model(encoder, random):
    """Any blend that the Model type allows, whether or not training would make it."""
    if random.random() < 0.5:
        head, last = OutputHead(Task.CLASSIFICATION, classes=(2, 5, 9), floor=0.01), Layer(3, "softmax")
    else:
        bands = random.integers(1, 5)
        centres = np.sort(random.integers(-2, 3, (2, bands))) * 50.0  # some of them equal
        residuals = Residuals(centres, np.sort(random.normal(0, 30, (2, bands, 11))))
        head = OutputHead(
            Task.REGRESSION, outputs=("a", "b"), centres=(0, 20), spreads=(80, 50), residuals=residuals
        )
        last = Layer(2, "linear")
    shares = random.dirichlet(np.ones(random.integers(1, 4))).tolist()
    return Model(encoder, tuple(random_member(encoder, last, random) for _ in shares), head, tuple(shares))


def model_of(*features):
    count = sum(each.numbers for each in features)
    encoder = Encoder(features, Scaling(np.zeros(count), np.ones(count), ()))
    return random_model(encoder, np.random.default_rng(0))


def fitted(table, seed=0):
    return random_model(Encoder.fit(choose_features(table)[0], table), np.random.default_rng(seed))


KINDS = ["number", "boolean", "category", "date", "time", "shift", "vector", "text"]


@pytest.mark.parametrize("seed", range(40))
def test_any_blend_over_any_columns_agrees(seed):
    random = np.random.default_rng(seed)
    kinds = [KINDS[seed]] if seed < len(KINDS) else random.choice(KINDS, random.integers(2, 9))
    seen, fresh = (
        {f"_{index}": random_column(kind, random, fresh=fresh) for index, kind in enumerate(kinds)}
        for fresh in (False, True)
    )
    model = fitted(seen, seed)
    assert_agrees(
        model, fresh, **{"interval": 0.5, "quantiles": [0.7]} if model.head.residuals and seed % 2 else {}
    )


@pytest.mark.parametrize("loss", ["log", "tweedie", "squared_error"])
def test_links_and_each_rows_own_quantiles_agree(loss):
    table, y, _ = sales(1600)
    model = nn_core.train(table, {"y": y, "z": y[::-1]}, loss=loss, **BRIEF).model
    assert model.head.quantiles
    assert_agrees(model, as_table(sales(ROWS, seed=1)[0]), quantiles=[0.001, 0.5, 0.999])


@pytest.mark.parametrize("growth", ["added", "in proportion"])
def test_a_trend_agrees(growth):
    table, y, _ = seasons(growth)
    model = nn_core.train(table, y, **BRIEF | {"epochs": 12}).model
    assert model.head.trend
    assert_agrees(model, as_table({"day": table["day"][::50] + np.arange(59) * 40, "shop": ["a"] * 59}))


@pytest.mark.parametrize(
    ("first", "weekdays"),
    [
        ("2015-01-04", [0, 0, 1]),  # Sundays and Mondays, whose weekly cosines differ only by rounding
        ("2015-01-04", [0, 0, 0, 0, 1, 1, 1, 3]),
        ("1975-01-06", [0, 0, 0, 0, 0, 1, 2, 3]),  # Mondays, whose phases round otherwise as the years pass
    ],
)
def test_dates_that_keep_to_a_few_weekdays_agree(first, weekdays):
    rng = np.random.default_rng(0)
    days = 7 * rng.integers(0, 2000 if first < "2000" else 200, 1500) + rng.choice(weekdays, 1500)
    table = as_table({"day": np.datetime64(first) + days})
    model = nn_core.train(table, rng.normal(days // 7 % 5 + days % 7 + days / 1000), **BRIEF).model
    assert model.head.quantiles and model.encoder.scaling.factors.max() < 1000
    assert_agrees(model, table, quantiles=[0.1, 0.9])


def test_several_yes_no_targets_agree():
    x, y, _ = symptoms(300)
    assert list(assert_agrees(nn_core.train(x, y, **BRIEF).model, {"": x})) == ["values"]


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_plain_network_agrees_with_each_activation(activation):
    x = np.random.default_rng(0).normal(size=(ROWS, 3))
    assert_agrees(nn_core.create(f"3,5:{activation},4:{activation}"), {"": x})


def test_one_output_scores_two_classes_and_outputs_below_zero_give_none():
    x = {"": np.array([[-40.0], [-1], [0], [1]])}
    lone = nn_core.create("1,1:sigmoid", weights=[([[1]], [0])])
    assert assert_agrees(lone, x)["label"].tolist() == ["0", "0", "1", "1"]
    for activation, labels in (("linear", ["", "", "", "0"]), ("sigmoid", ["1", "1", "0", "0"])):
        pair = nn_core.create(f"1,2:{activation}", weights=[([[1], [0.5]], [0, 0])])
        assert assert_agrees(pair, x)["label"].tolist() == labels


LEVELS = ("Red", "dark blue", "München", "Straße", "ЯЗЫК", "3", "-4", "03", "2.5", "@home", "'=old")
SPELLINGS = [
    *LEVELS,
    *["red", "rEd", " RED ", "Red\r\n", "\tred", "Red\N{NO-BREAK SPACE}", "Dark \t Blue", "darkblue", "re d"],
    *["MÜNCHEN", "münchen", " mÜnchEN", "STRASSE", "язык", "Язык", "Munchen"],
    *["'@home", " '@Home", "=old", "'-4", "'Red"],
    *["3.0", " 3.000", "-4.0", "03.0", "3.", "3.01", "2.50", "none", "NA", "?", "null", "", "  ", "\t"],
    *["a", "A", "B", "b", "one two three four five six seven eight nine ten ", "x", "\0", "😀"],
]


def test_spellings_mean_what_they_do_to_the_core():
    levels = {
        "with_missing": (*LEVELS, ""),
        "whole": ("red", "MÜNCHEN", SPELLINGS[-4].strip()),
        "cased": tuple("aAB"),
    }
    model = model_of(*(CategoryFeature(name, levels=each) for name, each in levels.items()))
    table = dict.fromkeys(levels, Categories.of(SPELLINGS))
    unknown = assert_agrees(model, table)["unknown"]
    assert dict(zip(levels, unknown.sum(axis=0), strict=True)) == model.encoder.encode(table).unknown
    # Rows in which every cell is spelled exactly take a shorter way through the graph.
    assert not assert_agrees(model, {n: Categories.of(each[:3]) for n, each in levels.items()})[
        "unknown"
    ].any()


def test_gaps_that_python_turned_into_text_are_still_gaps():
    exported = Exported(model_of(CategoryFeature("c", levels=("a", ""))))
    scores = exported.run({"c": np.array([[""], [None], [np.nan], ["<NA>"], ["b"]], object)})["values"]
    assert (scores == scores[0]).all(axis=1).tolist() == [True, True, True, True, False]
    a_level = model_of(CategoryFeature("c", levels=("none", "NaN", "")))
    assert_agrees(a_level, {"c": Categories.of(["None", "nan", None])})


def test_no_rows_get_no_answers():
    table = {kind: random_column(kind, np.random.default_rng(0), fresh=False) for kind in KINDS}
    for seed in (0, 2):
        answer = Exported(fitted(table, seed)).answer({name: column[:0] for name, column in table.items()})
        assert {len(each) for each in answer.values()} == {0}


@pytest.mark.parametrize(
    ("kind", "value", "problem"),
    [
        ("number", np.inf, "give finite numbers"),
        ("date", 1.7e12, "dates in seconds since 1970"),
        ("time", 3.6e6, "times in seconds"),
    ],
)
def test_a_value_that_cannot_be_meant_fails_the_run(kind, value, problem):
    exported = Exported(fitted({"c": random_column(kind, np.random.default_rng(0), fresh=False)}))
    with pytest.raises(Exception, match=problem):
        exported.run({"c": np.array([[1.0], [value]])})


@pytest.mark.parametrize(
    ("value", "problem"), [(np.nan, "no missing"), (1e39, "32 bits"), (3e38, "overflows")]
)
def test_a_plain_network_refuses_what_the_core_does(value, problem):
    model = nn_core.create("1,1", weights=[([[10]], [0])])
    with pytest.raises(InputError):
        model.predict([[value]])
    with pytest.raises(Exception, match=problem):
        Exported(model).run({"inputs": np.array([[value]])})


def test_columns_may_have_the_names_of_outputs():
    table = dict(zip(["label", "label_", "values", "a b/é"], np.eye(4), strict=True))
    assert_agrees(fitted(table), table)
    inputs = [each["input"] for each in Exported(fitted(table)).metadata["columns"]]
    assert inputs == ["label__", "label_", "values_", "a b/é"]


def test_one_matrix_can_stand_for_all_columns():
    table = {kind: random_column(kind, np.random.default_rng(0), fresh=True) for kind in ("number", "vector")}
    model = fitted(table)
    answer = Exported(model, matrix=True).run({"inputs": np.column_stack(list(table.values()))})
    np.testing.assert_array_equal(answer["values"], assert_agrees(model, table)["values"])


def test_more_columns_add_no_nodes_unless_they_are_text():
    def nodes(copies):
        columns = {kind: random_column(kind, np.random.default_rng(0), fresh=True) for kind in KINDS[:-1]}
        table = {f"{kind}{copy}": column for kind, column in columns.items() for copy in range(copies)}
        model = nn_core.train(table, np.arange(ROWS) % 2, members=1, epochs=1, embeddings=True).model
        return len(Exported(model).file.graph.node)

    assert nodes(10) <= nodes(1)


def test_what_cannot_be_exported_is_refused_by_name(monkeypatch):
    model = model_of(CategoryFeature("plan", levels=("a", "b")), DateFeature("day"))
    with pytest.raises(InputError, match=r"matrix: .* 'plan', 'day'"):
        to_onnx(model, matrix=True)
    with pytest.raises(InputError, match="interval: must be a share"):
        to_onnx(model, interval=90)
    with pytest.raises(InputError, match="interval: needs a regression model"):
        to_onnx(nn_core.create("1,1"), interval=0.9)
    monkeypatch.delitem(ONNX_KINDS, Kind.DATE)
    with pytest.raises(InputError, match="kind of the column 'day'"):
        to_onnx(model)
    monkeypatch.setattr("nn_core.export._MOST_BYTES", 1000)
    with pytest.raises(InputError, match="the 2 GiB"):
        to_onnx(nn_core.create("50,50"))
    monkeypatch.delitem(members.ACTIVATIONS, "tanh")
    with pytest.raises(InputError, match="the activation 'tanh'"):
        to_onnx(nn_core.create("1,1:tanh"))


@pytest.mark.parametrize("matrix", [False, True])
def test_codes_and_their_statistics(matrix):
    (inputs, y), (fresh, _) = pair_table(3000), pair_table(200, seed=1, odd=True)
    for table in (inputs, fresh) if matrix else ():
        table["item"] = table["item"].view(np.int32)
    model = nn_core.train(inputs, y, epochs=3, hidden=[16]).model
    assert model.statistics and not model.encoder.features[0].is_quantity
    if matrix:
        answer = Exported(model, matrix=True).run({"inputs": np.column_stack(list(fresh.values()))})
        np.testing.assert_allclose(answer["values"], model.predict(fresh), atol=1e-4)
    else:
        unknown = assert_agrees(model, as_table(fresh))["unknown"]
        assert unknown.tolist() == (fresh["item"] == "z")[:, None].tolist()

"""Data that has tripped up similar tools."""

import datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from neurond import DivergedError, InvalidInputError
from support.samples import QUICK, TINY, as_csv, customers, kinds, line, roles, rows_of, unique_name


@pytest.fixture
def train(remote, name):
    return lambda table, **settings: remote.train(name, table, **{"target": "y"} | TINY | settings)


@pytest.fixture(scope="module")
def model(remote):
    return remote.train(unique_name(), customers(), target="churned", **QUICK).network


@pytest.mark.parametrize(
    "row",
    [
        {"age": 31, "plan": "pro"},
        {"extra": "x", "plan": "pro", "age": 31},
        {"PLAN": "pro", "Age ": 31},
        {"plan": "pro", "age": "31"},
    ],
)
@pytest.mark.parametrize("form", [list, as_csv])
def test_columns_bind_by_name(remote, model, row, form):
    assert_array_equal(remote.predict(model, form([row])), remote.predict(model, {"plan": "pro", "age": 31}))


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"plan": "pro", "Age": 31, "AGE ": 32}, "'age'.*'Age'"),
        ({"plan": "pro", "years": 31}, "no column 'age'.*'years'"),
        ({"plan": "pro", "age": "abc"}, "(?i)row 1.*'age'.*'abc'"),
    ],
)
def test_a_row_that_cannot_be_read_is_explained(remote, model, row, words):
    with pytest.raises(InvalidInputError, match=words):
        remote.predict(model, [row])


@pytest.mark.parametrize(
    ("classes", "form"),
    [
        (list(range(12)), list),
        (list(range(12)), as_csv),
        (["cat", "dog"], as_csv),
        ([False, True], list),
        (["False", "True"], as_csv),
    ],
)
def test_labels_come_back_as_given(remote, train, classes, form):
    rows = [{"x": f"level {index}", "y": label} for index, label in enumerate(classes)]
    answer = remote.classify(train(form(rows * 30), epochs=60).network, rows)
    assert repr(answer.labels) == repr(answer.classes) == repr(classes)
    assert answer.probabilities.argmax(axis=1).tolist() == list(range(len(classes)))


def test_unknown_categories_share_one_answer_and_are_counted(remote, model):
    answer = remote.predictions(model, {"plan": ["green", "mauve", "pro"], "age": [50] * 3})
    assert answer.unknown == {"plan": 2}
    assert_allclose(answer.values[0], answer.values[1])


def test_categories_keep_their_identity(remote, train):
    levels = ["3", "1234", "01234", "NA", "None", "", "north"]
    rows = [{"code": level, "y": f"class {index}"} for index, level in enumerate(levels)]
    name = train(as_csv(rows * 30), epochs=60).network
    assert remote.classify(name, rows).labels == [row["y"] for row in rows]
    assert len({remote.predict(name, {"code": three}).tobytes() for three in ("3", 3, 3.0)}) == 1


@pytest.mark.parametrize("gaps", [[""] * 1000, ["?"], ["n/a"]])
def test_gaps_among_numbers_are_missing_values(train, gaps):
    rows = [{"x": x, "y": index % 2} for index, x in enumerate([*gaps, *line(50)["x"]])]
    column = train(as_csv(rows)).details.columns[0]
    assert (column.kind, column.role) == ("number", "input")
    assert f"{len(gaps):,} missing" in column.reason


def test_a_constant_is_ignored_and_a_tiny_column_is_used(train):
    table = line()
    result = train({"flat": [-11.5129] * 300, "tiny": table["x"] * 1e-12, "y": table["y"]}, **QUICK)
    assert roles(result.details) == {"flat": "unused", "tiny": "input", "y": "target"}
    assert result.scores.r2 > 0.95


@pytest.mark.parametrize("age", [5e19, 1e300, np.inf, -np.inf])
def test_a_huge_cell_never_gives_nan(remote, model, age):
    try:
        assert np.isfinite(remote.predict(model, {"plan": "pro", "age": age})).all()
    except InvalidInputError as error:
        assert "row 1, column 'age'" in str(error).lower()


@pytest.mark.parametrize(
    ("table", "unused"),
    [
        ({"a": ["p", "q"] * 15, "b": ["r", "s", "t"] * 10, "y": ["u", "v"] * 15}, []),
        ({"x": line(30)["x"], "y": line(30)["y"]}, []),
        (line(30) | {"empty": [None] * 30}, ["empty"]),
        (line(30) | {"y": ["a", "b"] * 14 + ["a", "rare"]}, []),
        (line(10), []),
    ],
    ids=["only categories", "one column", "an empty column", "a class of one row", "ten rows"],
)
def test_awkward_tables_train(remote, train, table, unused):
    result = train(table)
    assert [name for name, role in roles(result.details).items() if role == "unused"] == unused
    assert np.isfinite(remote.predict(result.network, table)).all()


def test_rows_with_no_target_are_left_out_and_counted(train):
    result = train(line(30) | {"y": ["a", "b", None] * 10})
    assert result.details.classes == ["a", "b"]
    assert "Left out 10 rows with no target." in result.remarks


def test_a_class_with_one_row_is_pointed_out(train):
    assert "only one row: 'b.'" in train(line(30) | {"y": ["a", "b"] * 14 + ["A", "b."]}).remarks[0]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (b"", "inputs: .*no rows"),
        (line(9) | {"y": ["a"] * 9}, "two classes"),
        (b"x,y\n", "no rows"),
        ([], "no rows"),
    ],
)
def test_nothing_to_learn_is_an_error(train, table, words):
    with pytest.raises(InvalidInputError, match=words):
        train(table)


def test_a_european_file_and_its_american_twin_get_the_same_answers(remote, train):
    european, american = "Date;Time;CO(GT);y;;\r\n", "\ufeffDate,Time,CO(GT),y,,\r\n"
    for hour, row in enumerate(rows_of(line(200))):
        when = datetime.datetime(2004, 3, 10, 18) + datetime.timedelta(hours=hour)
        numbers = f"{row['x']};{row['y']:.1f}"
        european += f"{when:%d/%m/%Y;%H.%M.%S};{numbers.replace('.', ',')};;\r\n"
        american += f"{when.month}/{when.day}/{when.year},{when.hour}:00:00,{numbers.replace(';', ',')},,\r\n"
    files = [european.encode(), american.encode()]
    result = train(files[0])
    assert kinds(result.details).items() >= {"Date": "date", "Time": "time", "CO(GT)": "number"}.items()
    assert_array_equal(*(remote.predict(result.network, file) for file in files))


def test_a_target_with_a_huge_offset(remote, train):
    x = line()["x"]
    name = train({"x": x, "y": 1e9 + 1000 * x}, **QUICK).network
    assert_allclose(remote.predict(name, {"x": [2, 5, 8]}).ravel() - 1e9, [2000, 5000, 8000], atol=300)


def test_a_trend_goes_on_a_little_outside_the_training_range(remote, train):
    x = line()["x"]
    name = train({"x": x, "y": 3 * x - 15}, **QUICK).network  # a target that is never negative stops at 0
    below, low, high, above = remote.predict(name, {"x": [-1, 0, 10, 11]}).ravel()
    assert_allclose([low - below, above - high], 3, atol=2)


@pytest.mark.parametrize(
    "weighting",
    [
        {"balance_classes": True},
        {"class_weights": {"rare": 99}},
        {"weights": ([99] + [1] * 99) * 20},
        {"weight_column": "w"},
    ],
    ids=lambda weighting: next(iter(weighting)),
)
def test_weights_lift_a_rare_class(remote, train, weighting):
    # Even among the flagged rows, only one in ten is rare.
    table = {"flag": ([True] * 10 + [False] * 90) * 20, "y": (["rare"] + ["common"] * 99) * 20}
    table |= {"w": ([99] + [1] * 99) * 20} if "weight_column" in weighting else {}
    name = train(table, epochs=20, **weighting).network
    assert remote.classify(name, {"flag": [True, False]}).labels == ["rare", "common"]


@pytest.mark.parametrize("weights", [[0] * 20, [1] * 19 + [-1], [1] * 19 + [np.nan], [1] * 19])
def test_bad_weights_are_refused(train, weights):
    with pytest.raises(InvalidInputError, match="weight"):
        train(line(20), weights=weights)


def test_rows_sorted_by_label_train_as_well(remote, train):
    name = train(sorted(customers(), key=lambda row: row["churned"]), target="churned", **QUICK).network
    assert remote.evaluate(name, customers(seed=1)).accuracy > 0.93


def test_early_stopping_keeps_the_best_weights(remote, name):
    x, y = np.random.default_rng(0).normal(size=(2, 60, 4))
    remote.create_network(name, "4,64,4")
    reports, options = [], {"epochs": 10_000, "patience": 20, "report_epochs": 1, "learning_rate": 0.01}
    result = remote.train(
        name,
        x[:30],
        y[:30],
        validation_inputs=x[30:],
        validation_targets=y[30:],
        on_progress=reports.append,
        **options,
    )
    losses = [report.validation_loss for report in reports]
    again = 0.5 * ((remote.predict(name, x[30:]) - y[30:]) ** 2).sum(axis=1).mean()
    assert result.stop == "no_improvement"
    assert again == pytest.approx(min(losses), rel=1e-4)
    assert again == pytest.approx(result.progress.validation_loss, rel=1e-4)


def test_a_warm_start_takes_fewer_classes_but_refuses_a_new_one(train):
    train(line(60) | {"y": ["a", "b", "c"] * 20})
    assert train(line(60) | {"y": ["a", "b"] * 30}, warm_start=True).details.classes == ["a", "b", "c"]
    with pytest.raises(InvalidInputError, match="new class 'd'"):
        train(line(60) | {"y": ["a", "d"] * 30}, warm_start=True)


@pytest.mark.parametrize("layers", ["2,8,1", None])
def test_a_diverged_job_says_so_and_the_old_version_serves_on(remote, name, train, layers):
    remote.create_network(name, layers)
    remote.train(name, line(), target="y", epochs=1)
    with pytest.raises(DivergedError, match=r"(?i)diverged.*rate"):
        remote.train(name, line(), learning_rate=1e6, epochs=20)
    assert [version.number for version in remote.list_versions(name)] == [1]
    assert np.isfinite(remote.predict(name, line(5))).all()


def test_groups_are_validated_whole(train):
    # Each customer's rows share an x and a y, which are unrelated: only a leak can score well.
    table = {"who": range(30), "x": line(30)["x"], "y": line(30)["z"]}
    table = {name: np.repeat(cells, 20) for name, cells in table.items()}
    leaky = train(table, columns={"who": "category"}, **QUICK)
    grouped = train(table, group_column="who", **QUICK)
    assert roles(grouped.details)["who"] == "group"
    assert grouped.scores.r2 < 0.5 < leaky.scores.r2


def test_validating_by_time_holds_out_the_latest_rows(train):
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(day) for day in range(100)]
    table = line(100) | {"day": days, "y": ["a", "b"] * 45 + ["late"] * 10}
    result = train(rows_of(table)[::-1], time_column="day", validation_fraction=0.1)
    assert [each.rows for each in result.scores.classes] == [0, 0, 10]


def test_validating_on_a_second_file(remote, train):
    second = as_csv(rows_of(line(37, seed=1)))
    result = train(line(), validation_inputs=second)
    assert (result.scores.rows, result.held_out) == (37, True)
    assert result.scores.rmse == pytest.approx(remote.evaluate(result.network, second).rmse, rel=1e-4)


def test_several_targets_come_back_under_their_names(remote, train):
    table = line() | {"minus": -line()["x"]}
    answer = remote.predictions(train(table, target=["minus", "y"], **QUICK).network, {"x": 5, "z": 5})
    assert dict(zip(answer.names, answer.values[0], strict=True)) == pytest.approx(
        {"minus": -5, "y": 15}, abs=1
    )

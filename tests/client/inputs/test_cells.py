"""NumPy's and pandas' own values mean what Python's do."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neurond._inputs.requests import settings_message
from neurond._inputs.tables import _Columns, pieces_of
from support.samples import BITS, TINY, constant, customers

CELLS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text("aé 1"),
    st.dates(),
    st.lists(st.floats(), min_size=1),
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.text("abé", min_size=1), CELLS, min_size=1, max_size=5))
def test_a_lone_record_is_sent_as_any_columns_are(record):
    (sent,), (expected,) = pieces_of([record], "inputs"), _Columns({k: [v] for k, v in record.items()}, "")
    assert sent.SerializeToString() == expected.SerializeToString()


@pytest.mark.parametrize("form", [lambda x: [x], lambda x: [{"x": x}], lambda x: [[x]], np.ma.atleast_1d])
@pytest.mark.parametrize("wait", [np.timedelta64(2 * 10**9, "ns"), datetime.timedelta(seconds=2)])
def test_a_duration_is_its_seconds(remote, name, form, wait):
    remote.create_network(name, "1,1", weights=[([[1]], [0])])
    assert remote.predict(name, form(wait)) == 2


@pytest.mark.parametrize("y", [np.array([3, 7, 7, 3]), np.array([False, True, True, False])])
def test_numpy_labels_keep_their_type(remote, name, y):
    remote.create_network(name, "2,2:softmax")
    with remote.learn(name, classes=np.unique(y)) as stream:
        stream.send(BITS, y)
    assert remote.classify(name, BITS, positive=y[1], threshold=0).labels == [y[1].item()] * 4
    assert settings_message({"class_weights": {y[1]: 2}}) == settings_message(
        {"class_weights": {y[1].item(): 2}}
    )


def test_no_images_get_no_answers(remote, name):
    assert remote.predict(constant(remote, name, 0, 6), np.empty((0, 2, 3))).shape == (0, 1)


def test_a_series_indexed_by_names_is_a_row_unless_it_is_the_targets(remote, name):
    frame = pd.DataFrame(customers(40), index=[f"id{n}" for n in range(40)])
    frame["embedding"] = list(np.random.default_rng(0).normal(size=(40, 3)))
    targets = frame.pop("churned")
    remote.train(name, frame, targets, **TINY)
    assert remote.predict(name, frame.iloc[0]) == pytest.approx(remote.predict(name, frame[:1]))
    assert remote.predict(name, [frame.iloc[0], frame.iloc[1]]) == pytest.approx(
        remote.predict(name, frame[:2])
    )

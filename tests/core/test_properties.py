"""Claims that hold for any input."""

from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from nn_core import InputError, create
from nn_core.data.columns import Categories
from nn_core.data.vocabulary import MISSING, UNKNOWN, Vocabulary
from nn_core.networks.architecture import Architecture, Layer
from support import oracle
from support.core import assert_close, in_float64

repeatably = settings(deadline=None, derandomize=True, database=None, max_examples=60)

rates = st.none() | st.floats(0, 10)
layers = st.builds(Layer, st.integers(2, 90), st.sampled_from(list(oracle.ACTIVATIONS)), rates)
shapes = st.builds(Architecture, st.integers(1, 300), st.lists(layers, min_size=1, max_size=4).map(tuple))
labels = st.text(max_size=3) | st.integers() | st.floats(allow_infinity=False) | st.booleans() | st.none()


@repeatably
@given(shapes)
def test_a_shape_is_read_back_from_its_text(shape):
    assert Architecture.parse(str(shape)) == shape


@repeatably
@given(st.text("0123,:-.e ²tanh", max_size=12))
def test_any_text_is_a_shape_or_an_input_error(text):
    with suppress(InputError):
        Architecture.parse(text)


@repeatably
@given(shapes, st.integers(1, 150))
def test_any_shape_predicts_as_the_oracle_does_and_the_same_for_a_lone_row(shape, rows):
    model = create(str(shape))
    x = np.random.default_rng(rows).normal(size=(rows, shape.inputs))
    outputs = model.predict(x)
    assert_close({"": outputs}, {"": oracle.forward(shape, in_float64(model.members[0]), x)[2][-1]}, 1e-4)
    assert np.array_equal(model.predict(x[-1:]), outputs[-1:])


@repeatably
@given(st.lists(labels, max_size=20))
def test_a_vocabulary_knows_all_that_it_was_made_from(values):
    column = Categories.of(values)
    vocabulary = Vocabulary.of(column)
    indices = vocabulary.index(column)
    assert UNKNOWN not in indices
    assert set(indices) - {MISSING} == set(range(len(vocabulary.labels)))


@repeatably
@given(st.integers(-(2**53), 2**53))
def test_spellings_of_a_whole_number_agree_but_a_leading_zero_stands_apart(number):
    vocabulary = Vocabulary([number])
    assert {vocabulary.find(each) for each in (float(number), f" {number}", f"{number}.0")} == {0}
    assert vocabulary.find(f"0{number}") == UNKNOWN


@repeatably
@given(st.floats(allow_infinity=False), st.text(max_size=5))
def test_an_automatic_network_answers_any_finite_row_with_probabilities(models, age, plan):
    model, table = models["classification"]
    row = {name: column[:1] for name, column in table.items()} | {"age": [age], "plan": [plan]}
    assert abs(model.predict(row).sum() - 1) < 1e-9

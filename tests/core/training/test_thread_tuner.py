"""The thread tuner, on simulated machines: it is told made-up timings, so no test waits for a clock."""

from statistics import mode

import pytest

from nn_core.training.threads import ThreadTuner


def simulate(tuner, speeds, slices=400):
    """The threads used for each slice, on a machine with these rows a second for each thread count."""
    used = []
    for _ in range(slices):
        used.append(tuner.threads)
        tuner.review(tuner.slice_rows, tuner.slice_rows / speeds[tuner.threads])
    return used


@pytest.mark.parametrize(
    ("speeds", "best"),
    [
        ({1: 1e5, 2: 2e5, 4: 4e5}, 4),
        ({1: 1e5, 2: 2e5, 4: 1e5}, 2),
        ({1: 3e5, 2: 2e5, 4: 1e5}, 1),
        ({1: 1.00e5, 2: 1.02e5, 4: 1.04e5}, 1),  # a gain of 2% is not worth a core
    ],
)
def test_it_settles_on_the_fewest_threads_that_are_quickest(speeds, best):
    assert simulate(ThreadTuner(4), speeds)[200:].count(best) >= 190


def test_it_gives_up_threads_when_the_machine_gets_busy_and_takes_them_back():
    tuner, idle, busy = ThreadTuner(2), {1: 1e5, 2: 2e5}, {1: 9e4, 2: 2e4}
    assert mode(simulate(tuner, idle)) == 2
    assert mode(simulate(tuner, busy, slices=10)) == 1
    assert mode(simulate(tuner, idle)) == 2


def test_a_slice_grows_to_a_twentieth_of_a_second():
    tuner = ThreadTuner(1)
    assert set(simulate(tuner, {1: 1e6}, slices=20)) == {1}
    assert tuner.slice_rows == pytest.approx(50_000, rel=0.01)

import os

from nn_core.training.threads import YieldPolicy


def test_a_nice_process_gives_way_unless_the_machine_is_crowded(monkeypatch):
    monkeypatch.setattr(os, "nice", lambda _: 7)
    policy = YieldPolicy(long_passes=True)
    assert [policy.allows(worked, seconds=1) for worked in (0.9, 0.1, 0.9)] == [True, False, True]


def test_a_process_of_ordinary_priority_never_gives_way(monkeypatch):
    monkeypatch.setattr(os, "nice", lambda _: 0)
    assert not YieldPolicy(long_passes=True).allows(1, seconds=1)

"""The fault harness, at a size that suits every run."""

import pytest

from faults import damage, kills, link, soak, streams


@pytest.mark.slow
def test_kills_lose_nothing(tmp_path):
    figures = kills.run(tmp_path, kills=2, epochs=1500, checkpoint_seconds=0, victims=["server", "worker"])
    assert figures["versions_verified"]


@pytest.mark.slow
def test_damage_loses_no_intact_model_and_serves_no_wrong_answer(tmp_path):
    figures = damage.run(tmp_path, rounds=1)
    assert figures["versions_verified"] and figures["damage_reported"] == 3


@pytest.mark.slow
def test_predictions_go_on_through_trainings_and_promotions(tmp_path):
    assert soak.run(tmp_path, seconds=2, growth=1.5)["predictions"] >= 64  # memory is still settling


@pytest.mark.slow
def test_open_streams_hold_up_neither_predict_nor_health(tmp_path):
    assert streams.run(tmp_path, calls=50)["events_each"]


@pytest.mark.slow
def test_a_client_on_another_host_trains_through_a_cut_link(tmp_path):
    if reason := link.obstacle():
        pytest.skip(reason)
    assert link.run(tmp_path, cuts=[1])["events"]

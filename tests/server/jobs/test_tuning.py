"""A search is a job like any other."""

import signal

import pytest

from neurond import Client, InvalidInputError
from support.samples import TINY, customers
from support.servers import Daemon

SMALL = {"target": "churned", "hidden": [16], "epochs": 6}


def await_trials(job, count):
    return next(each.leaderboard for each in job if each.leaderboard and each.leaderboard.finished >= count)


def test_tuning_publishes_and_a_retrain_says_that_it_is_not_tuned(remote, name):
    reports = []
    result = remote.tune(name, customers(), trials=5, on_progress=reports.append, **SMALL)
    board = result.progress.leaderboard
    assert (result.live, result.stop, board.finished + board.pruned) == (True, "trials", 5)
    assert reports[-1].leaderboard == board == remote.get_version(name).training.progress.leaderboard
    assert list(board.best.to_pandas()["number"]) == [each.number for each in board.best]
    assert "time_limit" not in result.overrides
    assert "trial 1, the default recipe" in remote.report(name).html

    again = remote.train(name, customers(), **board.best[0].settings)
    assert again.progress.leaderboard is None and "was tuned" in " ".join(again.remarks)


def test_cancelling_keeps_the_best_so_far_but_not_live(remote, name):
    remote.train(name, customers(), target="churned", **TINY)
    job = remote.start_tuning(name, customers(), **SMALL)
    await_trials(job, 2)
    job.cancel()
    result = job.result()
    assert (result.stop, result.live, result.version) == ("cancelled", False, 2)
    assert result.progress.leaderboard.finished >= 2


def test_what_cannot_be_tuned_is_refused(remote, name):
    with pytest.raises(InvalidInputError, match="trials: must be a whole number at least 1"):
        remote.tune(name, customers(), trials=0, **SMALL)
    with pytest.raises(InvalidInputError, match="warm_start: cannot go with tuning"):
        remote.tune(name, customers(), warm_start=True, **SMALL)
    remote.create_network(name, "1,1")
    with pytest.raises(InvalidInputError, match="only an automatic network is tuned"):
        remote.tune(name, [[1], [2]], [1, 2])


@pytest.mark.slow
def test_a_search_outlives_its_server(tmp_path):
    with Daemon(tmp_path / "home") as server, Client(server.address) as client:
        job = client.start_tuning("churn", customers(), **SMALL)
        before = await_trials(job, 4)
        assert server.stop(signal.SIGTERM) == 0
        server.start()
        job.cancel()
        after = job.result().progress.leaderboard
        assert after.finished >= before.finished and after.best[0].loss <= before.best[0].loss
        assert [version.number for version in client.list_versions("churn")] == [1]

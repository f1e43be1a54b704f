"""A write-ahead log is applied only to the catalogue that it was written for."""

import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from neurond_server.common.errors import DamagedError
from neurond_server.store import Store
from support.operations import execute
from support.releases import RELEASES, local_copy

CATALOGUE, LOG = "catalogue.sqlite", "catalogue.sqlite-wal"


def set_hours(store, hours):
    execute(store, f"UPDATE overall SET dataset_hours = {hours}")


def hours_in(home):
    with closing(Store(home)) as store, store.read() as catalogue:
        assert not store.database.problems()
        return catalogue.dataset_hours(None)


def checkpoint(home):
    with closing(sqlite3.connect(home / CATALOGUE)) as connection:
        connection.execute("PRAGMA wal_checkpoint")


def crash_after(home, *hours):
    """What a kill would leave of a store that has made these writes."""
    with closing(Store(home)) as store:
        for each in hours:
            set_hours(store, each)
        return shutil.copytree(home, home.with_name("crashed"))


@pytest.mark.parametrize("last", [2, 3], ids=["a write of the same value", "a change"])
@pytest.mark.parametrize("copy", ["older", "newer", "of a release"])
def test_another_copy_is_refused_and_both_stay_whole(tmp_path, copy, last):
    home = local_copy(RELEASES[0], tmp_path / "home")
    other = shutil.copy(home / CATALOGUE, tmp_path / "other")
    expected = hours_in(local_copy(RELEASES[0], tmp_path / "release"))
    if copy != "of a release":
        for hours in (1, 2):
            shutil.copy(home / CATALOGUE, other)
            with closing(Store(home)) as store:
                set_hours(store, hours)
        expected = 1
    crashed = crash_after(home, last)
    if copy == "newer":
        with closing(Store(home)) as store:
            set_hours(store, expected := 4)
        shutil.copy(home / CATALOGUE, other)
    own = shutil.copytree(crashed, tmp_path / "own")
    shutil.copy(other, crashed / CATALOGUE)
    with pytest.raises(DamagedError, match="another copy of the catalogue"):
        Store(crashed)
    assert (crashed / CATALOGUE).read_bytes() == other.read_bytes()
    assert (crashed / LOG).read_bytes() == (own / LOG).read_bytes()
    (crashed / LOG).unlink()
    assert (hours_in(crashed), hours_in(own)) == (expected, last)


def test_its_own_log_is_applied_wherever_a_crash_leaves_it(tmp_path):
    choices, home = random.Random(0), tmp_path / "home"
    with closing(Store(home)) as store:
        for hours in range(1, 25):
            set_hours(store, hours)
            if choices.random() < 0.3:
                checkpoint(home)
            crashed = tmp_path / str(hours)
            crashed.mkdir()
            for name in (CATALOGUE, LOG):
                shutil.copy(home / name, crashed)
            assert hours_in(crashed) == hours


def test_a_torn_frame_is_not_taken_for_another_copys(tmp_path):
    with closing(Store(tmp_path / "home")) as store:
        set_hours(store, 1)
    crashed = crash_after(tmp_path / "home", 2)
    (crashed / LOG).write_bytes((crashed / LOG).read_bytes()[: 32 + 24] + b"\x07" * 4096)
    assert hours_in(crashed) == 1


def test_a_transaction_that_changes_nothing_writes_nothing(tmp_path):
    with closing(Store(tmp_path)) as store:
        log = (tmp_path / LOG).read_bytes()
        with store.write() as catalogue:
            catalogue.expire_receipts()
        assert (tmp_path / LOG).read_bytes() == log

"""Which alias a new version takes, and the record of where it came from."""

import hashlib
from importlib.metadata import version as release

import numpy as np
import pytest
from scipy import stats

from neurond import InvalidInputError
from support.samples import QUICK, TINY, as_csv, customers, line, unique_name


def test_an_alias_moves_in_place_of_live_and_is_inherited_from_while_none_is_live(remote, name):
    first = remote.train(name, line(60), target="y", alias="staging", **TINY)
    assert (first.live, first.alias, first.held_back) == (False, "staging", "")
    assert remote.train(name, line(60), alias="staging").alias == "staging"
    held = remote.train(name, line(60), target="x", alias="staging")
    assert held.held_back.endswith(f"neurond promote {name}@3 --alias staging")
    assert remote.get_network(name).aliases == {"staging": 2}


def test_no_promote_moves_nothing_and_promote_skips_the_gate(remote, name):
    remote.train(name, line(60), target="y", **TINY)
    kept = remote.train(name, line(60), target="x", promote=False)
    assert (kept.alias, kept.held_back) == ("", "") and "would have been held back" in kept.remarks[-1]
    assert remote.train(name, line(60), target="x", promote=True).live
    assert remote.history(name).moves[0].reason == "skipped the gate"


@pytest.mark.parametrize(
    ("options", "field"),
    [({"alias": "a", "promote": False}, "alias"), ({"alias": "7"}, "alias"), ({"note": "x" * 1001}, "note")],
)
def test_bad_controls_are_refused_at_once(remote, name, options, field):
    with pytest.raises(InvalidInputError) as refusal:
        remote.start_training(name, line(60), target="y", **options)
    assert refusal.value.field == field


def test_a_version_records_where_it_came_from(remote, name, tmp_path, monkeypatch):
    monkeypatch.setenv("NEUROND_AUTHOR", "ada")
    (table := tmp_path / "week 1.csv").write_bytes(as_csv(customers(60)))
    found = remote.train(name, table, target="churned", note="the first", **TINY).details.lineage
    assert (found.file, found.rows, found.author, found.note) == ("week 1.csv", 60, "ada", "the first")
    assert (found.sha256, found.release) == (
        hashlib.sha256(table.read_bytes()).hexdigest(),
        release("neurond"),
    )
    remote.save(name, file := tmp_path / "model")
    loaded = remote.load(name, file, alias="copy").details.lineage
    assert (loaded.file, loaded.sha256) == ("model", hashlib.sha256(file.read_bytes()).hexdigest())


def test_history_has_every_move_and_foretells_each_rollback(client, name, add_version):
    for value in range(1, 4):
        add_version(name, value)
    client.promote(f"{name}@1", note="3 is slow")
    path = client.history(name).rollbacks["live"]
    assert [client.rollback(name).aliases["live"] for _ in path] == path == [3, 2, 1]
    client.promote(f"{name}@3", "canary")
    client.delete_alias(name, "canary")
    client.delete_version(name, 3)
    moves = client.history(name).moves[::-1]
    assert [(each.action, each.previous, each.version) for each in moves] == [
        *[("load", 0, 1), ("load", 1, 2), ("load", 2, 3), ("promote", 3, 1)],
        *[("rollback", 1, 3), ("rollback", 3, 2), ("rollback", 2, 1), ("promote", 0, 3), ("remove", 3, 0)],
    ]
    assert moves[3].reason == "3 is slow" and all("@" in each.author for each in moves)


def test_pruning_keeps_three_rollbacks(client, name, add_version):
    for value in range(1, 8):
        add_version(name, value)
    assert client.prune(name, keep=1) == [1, 2, 3]
    assert [client.rollback(name).aliases["live"] for _ in range(3)] == [6, 5, 4]


def test_a_retrain_says_that_it_has_no_validation_table(remote, name):
    remote.train(name, line(60), target="y", validation_inputs=line(20, seed=1), **TINY)
    assert "give --validation again" in str(remote.train(name, line(60)).remarks)


def test_a_column_that_went_blank_may_come_back(remote, name):
    table = line(100)
    remote.train(name, table, target="y", **QUICK)
    for _ in range(2):
        assert remote.train(name, table | {"z": np.full(100, np.nan)}).live
    assert remote.train(name, table).live


def test_a_column_that_was_always_blank_is_new_to_callers(remote, name):
    remote.train(name, line(100) | {"z": np.full(100, np.nan)}, target="y", **TINY)
    assert "it needs the column 'z'" in remote.train(name, line(100)).held_back


def test_compare_agrees_with_a_paired_t_test(remote, name):
    for settings in (TINY, QUICK):
        remote.train(name, customers(), target="churned", **settings)
    rows = customers(40, seed=1)
    truth = [int(row["churned"] == "yes") for row in rows]
    first, second = (-np.log(remote.predict(f"{name}@{n}", rows)[range(40), truth]) for n in (1, 2))
    found = remote.compare(f"{name}@1", f"{name}@2", rows)
    expected = stats.ttest_rel(second, first).confidence_interval()
    bounds = found.difference - found.uncertainty, found.difference + found.uncertainty
    assert bounds == pytest.approx(expected, rel=1e-3)
    assert (found.first, found.second, found.first_loss) == (1, 2, pytest.approx(found.first_scores.log_loss))


def test_compare_gives_rmse_and_refuses_other_targets(remote, name):
    other = unique_name()
    remote.train(name, line(60), target="y", **TINY)
    remote.train(other, line(60), target="x", **TINY)
    found = remote.compare(name, name, line(30, seed=1))
    assert (found.metric, found.difference, found.uncertainty) == ("rmse", 0, 0)
    assert found.first_loss == pytest.approx(remote.evaluate(name, line(30, seed=1)).rmse)
    with pytest.raises(InvalidInputError, match="predict different things"):
        remote.compare(name, other, line(30))

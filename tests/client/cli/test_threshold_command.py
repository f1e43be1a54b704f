"""A threshold's life: chosen, served, inherited and undone."""

import re
from pathlib import Path

import numpy as np
import pytest

from support.samples import as_csv, rows_of, unique_name

SMALL = {"members": 2, "hidden": [16], "epochs": 15}


def loans(seed=0, slope=2.5, count=1500):
    random = np.random.default_rng(seed)
    debt, age = random.normal(size=(2, count)).round(3)
    late = random.random(count) < 1 / (1 + np.exp(1.5 - slope * debt))
    return {"debt": debt, "age": age, "paid": np.where(late, "late", "on time")}


@pytest.fixture(scope="module")
def model_file(remote, tmp_path_factory):
    path = tmp_path_factory.mktemp("threshold") / "loans"
    remote.save(remote.train(unique_name(), loans(), target="paid", **SMALL).network, path)
    return path


@pytest.fixture
def live(remote, name, model_file):
    Path("new.csv").write_bytes(as_csv(rows_of(loans(1))))
    return remote.load(name, model_file).network


def test_a_threshold_is_served_told_and_undone(run, remote, live):
    rows, before = loans(1), remote.get_version(live).training.scores
    plain = remote.classify(live, rows)
    out = run(f"threshold {live} --recall 0.9 --note", "fewer missed").out
    assert "The positive class is 'late'" in out and "chosen" in out and f"{live}@2 is live." in out
    version = remote.get_version(live)
    decision, scores = version.decision, version.training.scores
    picked = np.where(plain.probabilities[:, 0] >= decision.threshold, "late", "on time").tolist()
    assert picked != plain.labels
    assert remote.classify(live, rows).labels == picked
    assert [row["label"] for row in run(f"classify {live} new.csv --top 2").rows] == picked
    assert remote.classify(live, rows, threshold=0.5).labels == plain.labels
    compared = remote.compare(f"{live}@1", live, rows)
    accuracy = pytest.approx(np.mean(picked == rows["paid"]))
    assert remote.evaluate(live, rows).accuracy == compared.second_scores.accuracy == accuracy

    assert (
        scores.classes[0].recall == pytest.approx(decision.expected.recall)
        and decision.expected.recall >= 0.9
    )
    assert scores.accuracy == pytest.approx(
        sum(c.predicted[i] for i, c in enumerate(scores.classes)) / scores.rows
    )
    assert (version.origin, version.lineage.parent, scores.log_loss) == ("threshold", 1, before.log_loss)
    assert "for a recall of 0.9; fewer missed" in run(f"history {live}").out
    assert "Threshold: 'late' from" in run(f"show {live}").out

    run(f"threshold {live} --clear")
    assert remote.get_version(live).training.scores == before
    assert remote.classify(live, rows).labels == plain.labels
    run(f"rollback {live}")
    assert remote.classify(live, rows).labels == picked


def test_on_a_file_it_expects_what_evaluate_then_finds(run, remote, live):
    found = run(f"threshold {live} new.csv --costs 1,5 --json --positive", "on time").json
    scores, expected = remote.evaluate(live, "new.csv").classes[1], found["decision"]["expected"]
    assert (scores.precision, scores.recall) == pytest.approx((expected["precision"], expected["recall"]))
    assert expected["cost"] == min(point["cost"] for point in found["points"])
    assert "was trained on about 100%" in remote.threshold(live, loans()).remarks[0]


def test_a_files_weight_column_counts(remote, name):
    rows = loans(1) | {"amount": np.exp(loans(1)["debt"])}
    remote.train(name, loans() | {"amount": rows["amount"]}, target="paid", weight_column="amount", **SMALL)
    expected = remote.threshold(name, rows, recall=0.8).decision.expected
    late, picked = rows["paid"] == "late", np.array(remote.classify(name, rows).labels) == "late"
    assert np.average(picked[late], weights=rows["amount"][late]) == pytest.approx(expected.recall)


def test_looking_and_failing_store_nothing(run, remote, live):
    assert "now" in run(f"threshold {live}").out
    assert "Nothing was stored" in run(f"threshold {live} --precision 0.7 --dry-run").out
    assert "no threshold to remove" in run(f"threshold {live} --clear").err
    Path("noise.csv").write_bytes(as_csv(rows_of(loans(2, slope=0))))
    failed = run(f"threshold {live} noise.csv --precision 0.9", code=1)
    assert "closest" in failed.out and "no threshold reaches a precision of 0.9" in failed.err
    assert "--costs: write two numbers" in run(f"threshold {live} --costs 1:5", code=1).err
    assert "--clear: removes" in run(f"threshold {live} --clear --recall 0.5", code=1).err
    assert remote.get_network(live).version_count == 1


def test_it_says_that_the_goal_may_be_missed_and_what_to_ask_for(run, remote, live):
    said = run(f"threshold {live} new.csv --recall 0.8")
    assert "may well fall short" in said.out and "may well fall short" in run(f"show {live}").out
    asked = float(re.search(r"ask for a recall of ([\d.]+):", said.err)[1])
    lows = [
        remote.threshold(live, "new.csv", recall=each, dry_run=True).decision.expected.recall_range[0]
        for each in (asked - 0.01, asked)
    ]
    assert lows[0] < 0.8 <= lows[1]
    assert "no threshold's whole interval" in run(f"threshold {live} --recall 1 --dry-run").err
    assert "fall short" not in run(f"threshold {live} --costs 1,5 --dry-run").out


def test_compare_and_monitor_speak_of_the_threshold(run, remote, live):
    threshold = remote.threshold(live, recall=0.9).decision.threshold
    out, scores = run(f"compare {live}@1 {live}@2 new.csv").out, remote.evaluate(live, "new.csv").classes[0]
    assert float(re.search(r"recall of late +\S+ +(\S+)", out)[1]) == pytest.approx(scores.recall, abs=1e-4)
    assert "cannot tell" not in out and "the same log loss" in out
    assert remote.compare(live, f"{live}@1", loans()).remarks[0].startswith(f"{live}@2 was trained on")
    late = remote.classify(live, "new.csv").probabilities[:, 0]
    said = re.search(r"'late' is the answer in (\S+)%", remote.monitor(live).answers.change)
    assert float(said[1]) == pytest.approx(100 * np.mean(late >= threshold), abs=0.1)


def test_only_the_live_versions_threshold_goes_live(run, remote, live, model_file):
    assert remote.threshold(live, recall=0.9, alias="canary").publication.alias == "canary"
    assert remote.threshold(f"{live}@canary", recall=0.8).publication.alias == "canary"
    assert "which is not live" in run(f"threshold {live}@2 --recall 0.7", code=3).out
    assert not remote.threshold(live, recall=0.7, promote=False).publication.alias
    assert remote.threshold(f"{live}@2", recall=0.7, promote=True).publication.live
    assert "it has no threshold" in remote.load(live, model_file).held_back


def test_retrains_inherit_the_goal_until_it_is_forgotten(remote, live):
    first = remote.threshold(live, precision=0.6).decision
    result = remote.train(live, loans(1))
    decision = result.details.decision
    assert result.live and decision.goal == first.goal and decision.threshold != first.threshold
    assert result.scores.classes[0].precision == pytest.approx(decision.expected.precision)
    assert "no threshold reaches a precision of 0.6" in remote.train(live, loans(2, slope=0)).held_back
    third = loans(1) | {"paid": np.where(loans(1)["age"] > 2, "never", loans(1)["paid"])}
    assert "it cannot have a threshold" in remote.train(live, third).held_back
    forced = remote.train(live, third, promote=True)
    assert forced.live and any("it cannot have a threshold" in each for each in forced.remarks)
    remote.rollback(live)
    assert remote.train(live, loans(1), target="paid", forget=True, **SMALL).details.decision is None


@pytest.mark.slow
def test_warm_starts_tunes_and_plain_networks_inherit_it_too(run, remote, live):
    remote.threshold(live, recall=0.9)
    plain = remote.create_network(unique_name(), "2,1:sigmoid").name
    remote.train(plain, loans(), target="paid")
    assert "give a file" in run(f"threshold {plain} --recall 0.9", code=1).err
    run(f"threshold {plain} new.csv --recall 0.9")
    results = remote.train(live, loans(1), warm_start=True), remote.tune(live, loans(1), trials=1)
    for result in (*results, remote.train(plain, loans(1))):
        assert result.live and 0.9 <= result.details.decision.expected.recall < 0.95


@pytest.mark.slow
def test_the_report_states_it(remote, live):
    remote.threshold(live, recall=0.9)
    assert "for a recall of 0.9" in remote.report(live, "new.csv").html

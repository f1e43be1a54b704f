"""Nothing of a user's rows outlives their dataset and their network."""

import io
import re
import sqlite3
import sys
import zipfile
from contextlib import closing, suppress

import httpx
import numpy as np
import pytest

from neurond import Client, InvalidInputError
from neurond.protocol import wire
from neurond.report.content import gather
from neurond.v1 import resources_pb2
from neurond.v1 import service_pb2 as pb
from neurond.v1.data_pb2 import Table
from neurond.v1.training_pb2 import Progress
from neurond_server.store import Store
from neurond_server.tables.formats.archives import read_archive
from support.operations import execute, neurond
from support.releases import RELEASES, local_copy
from support.samples import TINY, as_csv
from support.servers import Daemon

# Each is exact as a float32, so it is found in whichever form it is stored.
NUMBERS = [7312.40625, 7319.59375, 8841.28125, 8847.71875]
WORD = "zqxj"  # is in every cell of text
MARKS = [WORD, "1931-07-", ",23:41:", *map(str, NUMBERS)]
FORMS = [each.encode() for each in MARKS] + [
    kind(each).tobytes() for each in NUMBERS for kind in (np.float32, np.float64)
]
PAIRS = [{"a": NUMBERS[n % 2], "b": NUMBERS[2 + n // 2], "y": f"{WORD}{n % 2}"} for n in range(4)]
PLAIN = {"target": "y", "epochs": 3, "report_epochs": 1}


def marks_in(folder):
    found = set()
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            if path.is_file() and path.name != "reserve":  # whose random bytes may match by chance
                content = path.read_bytes()
                found |= {(path.name, form) for form in FORMS if form in content}
    return found


def rows_shown(client, web, job_id):
    """How many rows the job's reports quote, and how many the console draws."""
    page = web.get(f"/console/pages/jobs/{job_id}").raise_for_status().text
    film = re.search("<plane-film.*</plane-film>", page, re.S)[0]
    assert web.get(f"/console/pages/jobs/{job_id}/frames").json()["frames"]
    reports = [*client.watch(job_id), client.get_job(job_id).progress]
    return sum(each.latest is not None for each in reports), film.count("<circle")


@pytest.mark.parametrize("doomed", ["dataset", "network"])
def test_a_jobs_rows_go_with(doomed, remote, web, name):
    dataset = remote.upload(as_csv([row | {"y": f"{name}{row['y']}"} for row in PAIRS]))
    remote.create_network(name, "2,2:softmax")
    job_id = remote.train(name, dataset, **PLAIN).job_id
    assert rows_shown(remote, web, job_id) == (4, 4)
    remote.delete_dataset(dataset.id) if doomed == "dataset" else remote.delete_network(name)
    assert rows_shown(remote, web, job_id) == (0, 0)
    result = remote.watch(job_id).result()
    assert result.scores.rows == 4
    assert (result.version, len(result.details.classes)) == (1, 2 if doomed == "dataset" else 0)
    assert (WORD in web.get(f"/console/pages/jobs/{job_id}").text) == (doomed == "dataset")


@pytest.mark.slow
def test_a_report_finds_its_range_without_the_jobs_rows(remote, name):
    dataset = remote.upload(as_csv([{"a": 7000 + n, "b": -n, "y": n} for n in range(100)]))
    remote.create_network(name, "2,1")
    remote.train(name, dataset, target="y", epochs=1)
    remote.delete_dataset(dataset.id)
    plane = gather(remote, name, None, importance=False, repeatable=False).plane
    assert 6000 < plane.xs[0] < 7000 and 7099 < plane.xs[-1] < 8000


def finished_job(store, dataset, events):
    with store.write() as catalogue:
        network = catalogue.networks.find("net") or catalogue.networks.create(
            pb.CreateNetworkRequest(name="net")
        )
        catalogue.datasets.add(dataset, f"dataset-{dataset}", 0, is_file=True)
        job = catalogue.jobs.create(network, pb.TrainRequest(inputs=Table(dataset=dataset)), "")
        lease = catalogue.jobs.claim("")
        catalogue.jobs.record(lease, events)
        catalogue.jobs.finish(lease, None, cancelled=True)
    return job.id


@pytest.mark.parametrize("place", ["local", pytest.param("shared", marks=pytest.mark.slow)])
def test_expiry_takes_the_rows_of_that_datasets_jobs_alone(place, tmp_path, request):
    shared = request.getfixturevalue("new_shared")() if place == "shared" else None

    def reports(count, value):
        events = [resources_pb2.JobEvent(progress=Progress(latest={"inputs": [value]})) for _ in range(count)]
        wire.pack(np.full((1, 3), value), events[0].plane.points)
        return events

    with closing(Store(tmp_path, shared)) as store:
        old = finished_job(store, "old", reports(2000, NUMBERS[0]))
        new = finished_job(store, "new", reports(1, 5.0))
        execute(store, "UPDATE datasets SET used = 0 WHERE id = 'old'")
        store.tidy(None)
        with store.write() as catalogue:
            events = [each for after in (0, 1000, 2000) for each in catalogue.jobs.events(old, after)]
            assert len(events) == 2001 and not events[0].plane.points.data
            assert not any(form in each.SerializeToString() for each in events for form in FORMS)
            assert catalogue.jobs.events(new, 0)[0].progress.latest.inputs == [5]
            catalogue.delete_network(catalogue.networks.get("net"))
        store.forget_deleted()
        with store.read() as catalogue:
            assert not catalogue.jobs.get(new).progress.HasField("latest")
        assert not marks_in(tmp_path)


def test_a_reader_that_stays_does_not_hold_up_the_clean_up(tmp_path):
    with closing(Store(tmp_path)) as store, closing(sqlite3.connect(tmp_path / "catalogue.sqlite")) as reader:
        finished_job(store, "old", [resources_pb2.JobEvent(remark=WORD)])
        reader.executescript("BEGIN; SELECT * FROM jobs")
        execute(store, "DELETE FROM jobs")
        store.database.erase_deleted()
        assert (tmp_path / "catalogue.sqlite-wal").stat().st_size
        reader.rollback()
        store.database.erase_deleted()
        assert not marks_in(tmp_path)


def test_the_jobs_of_an_earlier_release_lose_their_rows_too(tmp_path):
    def quoting():
        with store.read() as catalogue:
            jobs = catalogue.jobs.page("plain", 0, "")[0]
        return ["latest {" in str(job) for job in jobs]

    with closing(Store(local_copy(RELEASES[0], tmp_path / "store"))) as store:
        store.tidy(None)
        assert all(quoting())
        store.tidy(0)
        assert quoting() and not any(quoting())


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("part.csv", content)
    return packed.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems cannot open a file that has no name")
def test_a_job_that_is_killed_while_it_reads_an_archive_would_leave_nothing(tmp_path):
    def read_file(path):
        seen.append((path.read_text(), path.stat().st_nlink))
        return []

    seen = []
    (tmp_path / "rows.zip").write_bytes(zipped(WORD))
    list(read_archive(tmp_path / "rows.zip", read_file))
    assert seen == [(WORD, 0)]


def marked_rows(count=240):
    """A column of every kind."""
    return [
        {
            "id": f"{WORD}-{n:05}",
            "number": NUMBERS[n % 4],
            "gappy": f"{WORD}gap" if n == 7 else n,
            "money": f"${NUMBERS[n % 3]}",
            "flag": n % 5 == 0,
            "level": f"{WORD}{'abc'[n % 3]}",
            "tags": f"{WORD}t{n % 3};{WORD}u{n % 5}",
            "text": f"the {WORD}w{n % 7} was seen near {WORD}v{n % 11} and then {WORD}s{n} went home",
            "day": f"1931-07-{1 + n * 11 % 28:02}",
            "time": f"23:41:{n % 60:02}",
            "vector": str([NUMBERS[n % 2], NUMBERS[n % 3]]),
            "same": WORD,
            "y": f"{WORD}{'yes' if n % 4 < 2 else 'no'}",
        }
        for n in range(count)
    ]


def use_every_feature(client, web, folder):
    rows = marked_rows()
    table = as_csv(rows)
    dataset = client.upload(f"Export for {WORD}\n\n".encode() + table)
    client.preview(dataset, target="y")
    form = {"network": "sorter", "dataset": dataset.id}
    assert WORD in web.post("/console/pages/train/columns", json=form).text

    client.train("sorter", dataset, target="y", class_weights={f"{WORD}yes": 2}, **TINY)
    client.set_log("sorter", id_column="id", days=1)
    client.classify("sorter", table, reasons=2)
    client.record_outcomes("sorter", table)
    client.monitor("sorter"), client.evaluate("sorter", table, importance=True)
    client.train("sorter", logged=True, promote=True, **TINY)
    client.train(
        "sorter",
        as_csv([row | {"y": f"{WORD}{n % 3}"} for n, row in enumerate(rows)]),
        forget=True,
        target="y",
        **TINY,
    )
    client.compare("sorter@1", "sorter@2", table)
    client.threshold("sorter", table, recall=0.9, positive=f"{WORD}yes")
    client.report("sorter", table)
    web.get("/console/pages/networks/sorter/report", params={"dataset": dataset.id}).raise_for_status()
    client.save("sorter", folder / "model"), client.load("copy", folder / "model")
    client.export("sorter", io.BytesIO()), client.backup(io.BytesIO())

    client.tune("tuned", zipped(table), target="number", trials=2, epochs=2)
    with pytest.raises(InvalidInputError):
        client.train("failed", table, target="absent")

    client.create_network("plain", "2,2:softmax")
    client.train("plain", as_csv(PAIRS), **PLAIN)
    with client.learn("plain") as stream:
        stream.send(as_csv(PAIRS))
    client.reset("plain")
    client.create_network("endless", "2,1")
    next(iter(client.start_training("endless", [NUMBERS[:2]], [NUMBERS[2]], epochs=10**12)))


@pytest.mark.slow
def test_no_cell_is_left_anywhere(tmp_path):
    (kept := tmp_path / "kept").mkdir()
    (temporary := kept / "tmp").mkdir()
    daemon = Daemon(kept / "home", "--workers", 1, env={"TMPDIR": str(temporary)})
    with daemon, Client(daemon.address) as client:
        with httpx.Client(base_url=daemon.url, trust_env=False, timeout=120) as web:
            use_every_feature(client, web, tmp_path)
            assert len({form for _, form in marks_in(kept)}) > 10
            for network in client.list_networks():
                client.delete_network(network.name)
            for dataset in client.list_datasets():
                client.delete_dataset(dataset.id)
            for job in client.list_jobs():
                assert WORD not in web.get(f"/console/pages/jobs/{job.id}").raise_for_status().text
            tuned = client.list_jobs("tuned")[0].id
            for flags in ([], ["--json"]):
                assert neurond("watch", tuned, *flags, NEUROND_SERVER=daemon.address).returncode == 0
            web.get("/console/pages/jobs").raise_for_status()
        with closing(Store(daemon.home)) as store:
            store.tidy(None)
        assert not marks_in(kept)
        assert not list((daemon.home / "blobs").iterdir())  # some are compressed, and would show no mark

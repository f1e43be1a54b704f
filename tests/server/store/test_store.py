"""Leases, clean-up and migrations, on the store itself: the local one and the shared one alike."""

import errno
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import nn_core
from neurond.protocol.server_options import ServerOptions
from neurond.v1.data_pb2 import Table
from neurond.v1.resources_pb2 import (
    JOB_STATE_CANCELLED,
    JOB_STATE_INTERRUPTED,
    JOB_STATE_QUEUED,
    JOB_STATE_RUNNING,
    JOB_STATE_SUCCEEDED,
    JobEvent,
)
from neurond.v1.service_pb2 import CreateNetworkRequest, TrainRequest
from neurond_server.common.errors import Reason, ServiceError
from neurond_server.jobs.recorder import Recorder
from neurond_server.jobs.supervisor import Supervisor
from neurond_server.jobs.training import run_job
from neurond_server.models.artifact import Artifact
from neurond_server.models.publishing import drafting
from neurond_server.rows.sources import store_dataset
from neurond_server.store import LeaseLostError, Store, schema
from support.operations import execute, let_leases_lapse, let_time_pass


@pytest.fixture(params=["local", "shared"])
def place(request, tmp_path):
    return tmp_path, request.getfixturevalue("new_shared")() if request.param == "shared" else None


@pytest.fixture
def store(place):
    yield (store := Store(*place))
    store.close()


def queue_job(store, owner="", dataset=""):
    with store.write() as catalogue:
        network = catalogue.networks.get_or_create("net")
        return catalogue.jobs.create(network, TrainRequest(inputs=Table(dataset=dataset)), owner).id


def claim(store, owner=""):
    with store.write() as catalogue:
        catalogue.jobs.release_expired()
        return catalogue.jobs.claim(owner)


def publish(store, lease):
    with drafting(store, Artifact.of(nn_core.create("1,1")), "net", "train") as draft:
        publication = draft.publish(draft.catalogue.networks.get("net"))
        draft.catalogue.jobs.finish(lease, publication, cancelled=False)
    return publication.version.number


def state(store, job_id):
    with store.read() as catalogue:
        return catalogue.jobs.get(job_id).state


def blobs(store):
    """Those that are stored, once any that were dropped have had their hour in a bucket."""
    if store.shared:
        execute(store, "UPDATE blobs SET free_at = free_at - 3601")
        store.blobs.sweep()
    return set(store.blobs.storage.sizes())


def test_a_stale_lease_can_neither_record_nor_publish(store):
    job_id, stale = queue_job(store), claim(store)
    assert claim(store) is None
    let_leases_lapse(store)
    fresh = claim(store)
    with pytest.raises(LeaseLostError), store.write() as catalogue:
        catalogue.jobs.record(stale, [JobEvent(remark="still here")])
    with pytest.raises(LeaseLostError):
        publish(store, stale)
    assert not blobs(store)
    assert publish(store, fresh) == 1 and state(store, job_id) == JOB_STATE_SUCCEEDED


def test_a_local_command_does_not_take_a_dead_servers_job(store):
    queue_job(store), claim(store), let_leases_lapse(store)
    assert claim(store, "local") is None and claim(store)


@pytest.mark.parametrize("running", [False, True])
def test_a_local_job_whose_every_process_died_is_interrupted(store, running):
    job_id = queue_job(store, "local")
    assert claim(store) is None and claim(store, "another") is None
    assert not running or claim(store, "local")
    let_leases_lapse(store)
    assert claim(store) is None and state(store, job_id) == JOB_STATE_INTERRUPTED


def test_a_job_that_makes_headway_survives_any_number_of_deaths(store):
    queue_job(store)
    for _ in range(10):
        lease, blob = claim(store), store.blobs.put([b"checkpoint"], "checkpoint")
        with store.write(adopting=blob) as catalogue:
            catalogue.jobs.keep_checkpoint(lease, 0, blob)
            catalogue.jobs.note_death(lease, "of SIGKILL")
        assert blobs(store) == {blob}
    publish(store, claim(store))
    assert blob not in blobs(store)


def test_tidying_sweeps_a_blob_that_a_crash_left_but_never_one_with_no_record(store, tmp_path):
    queue_job(store), publish(store, claim(store))
    store.blobs.storage.put("unknown", Path(shutil.copy(__file__, store.blobs.folder / "tmp")))
    kept = blobs(store)
    orphan = store.blobs.put([b"about to be adopted, or left by a crash"], "dataset")
    store.tidy(None)
    assert blobs(store) == {*kept, orphan}
    let_time_pass(store)
    assert blobs(store) == kept and "unknown" in kept


def test_an_upload_that_stalls_until_it_is_swept_is_not_acknowledged(store):
    def stalling():
        yield b"a,b\n"
        for path in store.blobs.folder.iterdir():
            os.utime(path, (0, 0))
        store.tidy(None)

    with pytest.raises(FileNotFoundError):
        store.blobs.put(stalling(), "dataset")


@pytest.mark.parametrize("running", [True, False])
def test_the_version_that_a_job_began_from_stays_until_the_job_ends(store, running):
    queue_job(store), publish(store, claim(store))
    job_id, lease = queue_job(store), claim(store)
    with drafting(store, Artifact.of(nn_core.create("1,1")), "net", "load") as draft:
        draft.publish(network := draft.catalogue.networks.get("net"))
        if not running:
            draft.catalogue.jobs.release(lease)
    with pytest.raises(ServiceError, match=f"job {job_id} began from net@1"), store.write() as catalogue:
        catalogue.networks.delete_version(network, 1)
    with store.write() as catalogue:
        catalogue.jobs.abandon_all(network)
        catalogue.networks.delete_version(network, 1)
        assert catalogue.networks.version_numbers(network) == [2]


def test_datasets_expire_unless_a_job_needs_them(store):
    _, needed = (store_dataset(store, [Table(file=text)], "table").id for text in (b"a\n1", b"a\n2"))
    queue_job(store, dataset=needed)
    execute(store, "UPDATE datasets SET used = used - 200 * 3600")
    for hours in (300, None):  # a local command gives none, and abides by the server's
        store.tidy(hours)
        assert len(blobs(store)) == 2
    store.tidy(168)
    with store.read() as catalogue:
        assert blobs(store) == {catalogue.datasets.get(needed).blob}


def test_a_worker_that_hangs_loses_its_lease_but_a_job_that_waits_for_room_does_not(store):
    job_id = queue_job(store)
    with store.write() as catalogue:
        lease = catalogue.jobs.claim("", placed=False)

    def keeps_lease():
        let_leases_lapse(store)
        with store.write() as catalogue:
            catalogue.jobs.renew([lease], "")
            catalogue.jobs.release_expired()
            return catalogue.jobs.held([lease]) == {lease}

    assert keeps_lease() and state(store, job_id) == JOB_STATE_QUEUED
    with store.write() as catalogue:
        catalogue.jobs.note_life(lease)
    assert keeps_lease() and state(store, job_id) == JOB_STATE_RUNNING
    execute(store, "UPDATE jobs SET heard = heard - 61")
    assert not keeps_lease()


@pytest.mark.parametrize("owner", ["", "local"])
def test_a_pause_that_held_up_everyone_costs_no_job_its_lease(store, owner, monkeypatch):
    job_id, lease = queue_job(store, owner), claim(store, owner)
    mine, other = (Supervisor(store, each, list, ServerOptions(workers=0)) for each in (owner, ""))
    mine._busy[lease] = None
    clock = SimpleNamespace(time=partial(float, time.time() + 120))
    monkeypatch.setattr("neurond_server.jobs.supervisor.time", clock)
    execute(store, "UPDATE jobs SET heard = heard - 120, lease_ends = lease_ends - 120")
    for supervisor in (other, mine, other):
        supervisor.keep_leases()
    assert state(store, job_id) == JOB_STATE_RUNNING

    for _ in range(3):  # leniency ends, and the lease has been renewed meanwhile
        clock.time = partial(float, clock.time() + 4)
        other.keep_leases()
    assert state(store, job_id) == JOB_STATE_RUNNING
    let_leases_lapse(store), other.keep_leases()
    assert state(store, job_id) != JOB_STATE_RUNNING


@pytest.mark.parametrize(
    "trouble",
    [OSError(errno.ENOSPC, "full"), ServiceError(Reason.UNAVAILABLE, "refused")],
    ids=["disk", "bucket"],
)
@pytest.mark.parametrize("cancel", [False, True])
def test_a_trained_model_waits_for_the_store_unless_cancelled(tmp_path, trouble, cancel, monkeypatch):
    with closing(Store(tmp_path)) as store:
        rows = store_dataset(store, [Table(file=b"x,y\n1,2\n2,4\n3,6\n")], "inputs").id
        request = TrainRequest(inputs=Table(dataset=rows), settings={"target": ["y"], "epochs": 1})
        with store.write() as catalogue:
            network = catalogue.networks.create(CreateNetworkRequest(name="net", layers="1,1"))
            job_id = catalogue.jobs.create(network, request, "").id
        lease, put, refusals = claim(store), store.blobs.put, [trouble] * 8

        def refusing(chunks, label):
            if cancel:
                with store.write() as catalogue:
                    catalogue.jobs.cancel(job_id)
            if refusals:
                raise refusals.pop()
            return put(chunks, label)

        monkeypatch.setattr(store.blobs, "put", refusing)
        monkeypatch.setattr("neurond_server.jobs.recorder._RETRY_SECONDS", 0)
        run_job(store, lease, Recorder(store, lease, 600, list))
        with store.read() as catalogue:
            job, events = catalogue.jobs.get(job_id), catalogue.jobs.events(job_id, 0)
    assert job.state == (JOB_STATE_CANCELLED if cancel else JOB_STATE_SUCCEEDED)
    assert job.publication.live != cancel
    assert sum("waiting to save the model" in event.remark for event in events) == 1


def test_losing_its_server_is_no_death_for_a_job_that_waits_for_room(store):
    job_id = queue_job(store)
    for _ in range(6):
        with store.write() as catalogue:
            catalogue.jobs.release_expired()
            assert catalogue.jobs.claim("", placed=False)
        let_leases_lapse(store)
    with store.write() as catalogue:
        assert catalogue.jobs.events(job_id, 0) == []
        assert catalogue.jobs.cancel(job_id).state == JOB_STATE_CANCELLED


def test_writers_take_turns(store):
    def add(_):
        with store.write() as catalogue:
            catalogue.dataset_hours(catalogue.dataset_hours(None) + 1)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(add, range(100)))
    with store.read() as catalogue:
        assert catalogue.dataset_hours(None) == 168 + 100


def test_a_reader_sees_one_moment(store):
    with store.read() as catalogue:
        assert catalogue.jobs.queued() == 0
        queue_job(store)
        assert catalogue.jobs.queued() == 0


@pytest.mark.slow
def test_those_who_open_a_new_store_at_once_agree_on_it(place):
    script = "import sys; from pathlib import Path; from neurond_server.store import *; print(); input()\n"
    script += "Store(Path(sys.argv[1]), Shared(*sys.argv[2:]) if sys.argv[2:] else None).check()"
    home, shared = place
    command = [sys.executable, "-uc", script, home, *([shared.database, shared.blobs] if shared else [])]
    openers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(3)]
    for opener in openers:
        opener.stdout.readline()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda opener: opener.communicate(b"\n"), openers))
    assert [opener.returncode for opener in openers] == [0, 0, 0]


def test_pages_come_in_the_order_of_bytes_and_miss_nothing(store):
    names = ["a", "B", "a-b", "a.b", "a_b", "ab", "A1", "Z", "0"]
    with store.write() as catalogue:
        jobs = [catalogue.jobs.create(catalogue.networks.get_or_create(n), TrainRequest(), "") for n in names]

    def everything(page):
        found, token = page("")
        while token:
            more, token = page(token)
            found += more
        return found

    with store.read() as catalogue:
        assert [each.name for each in everything(partial(catalogue.networks.page, 2))] == sorted(names)
        assert everything(partial(catalogue.jobs.page, "", 2)) == jobs[::-1]
        assert catalogue.networks.version_page(catalogue.networks.get("a"), 2, "9" * 18) == ([], "")


def test_large_sizes_and_fine_times_are_kept(store):
    with store.write() as catalogue:
        before, dataset = time.time(), catalogue.datasets.add("big", "blob", 2**40 + 1, is_file=True)
    assert dataset.size_bytes == 2**40 + 1
    assert before - 0.002 <= dataset.use_time.ToNanoseconds() / 1e9 <= time.time()


def test_nul_in_a_callers_text_is_like_any_other_character(store):
    with store.write() as catalogue:
        for find in (catalogue.jobs.get, catalogue.datasets.get):
            with pytest.raises(ServiceError, match="there is no"):
                find("a\0b")
        assert catalogue.jobs.page("\0", 0, "") == catalogue.networks.page(0, "\0") == ([], "")
        replies = [catalogue.once("\0", "net", JobEvent, partial(JobEvent, sequence=n)) for n in (1, 2)]
    assert replies == [JobEvent(sequence=1)] * 2


def test_the_migrations_make_the_schema(store):
    with store.database.read() as session:
        context = MigrationContext.configure(session.connection)
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION


def test_a_store_from_a_newer_release_is_refused(store):
    execute(store, "UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(ServiceError, match="newer release"):
        Store(store.home, store.shared)

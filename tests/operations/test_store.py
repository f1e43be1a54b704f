"""Leases, clean-up and migrations, on the store itself."""

import os
import time

import pytest
import sqlalchemy as sql
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import nn_core
from neurond import Client, NeurondError
from neurond.v1.data_pb2 import Table
from neurond.v1.resources_pb2 import JOB_STATE_INTERRUPTED, JOB_STATE_SUCCEEDED, JobEvent
from neurond.v1.service_pb2 import TrainRequest
from neurond_server.artifact import Artifact
from neurond_server.publishing import drafting
from neurond_server.rows import store_dataset
from neurond_server.store import LeaseLostError, Store, schema
from operations.helpers import catalogue_of, let_leases_lapse


@pytest.fixture
def store(tmp_path):
    yield (store := Store(tmp_path))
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
    with drafting(store, Artifact.of(nn_core.create("1,1")), "train") as draft:
        publication = draft.publish(draft.catalogue.networks.get("net"))
        draft.catalogue.jobs.finish(lease, publication, cancelled=False)
    return publication.version.number


def state(store, job_id):
    with store.read() as catalogue:
        return catalogue.jobs.get(job_id).state


def blobs(store):
    return {path.name for path in store.blobs.folder.iterdir()}


def test_a_stale_lease_can_neither_record_nor_publish(store):
    job_id, stale = queue_job(store), claim(store)
    assert claim(store) is None
    let_leases_lapse(store.home)
    fresh = claim(store)
    with pytest.raises(LeaseLostError), store.write() as catalogue:
        catalogue.jobs.record(stale, [JobEvent(remark="still here")])
    with pytest.raises(LeaseLostError):
        publish(store, stale)
    assert not blobs(store)
    assert publish(store, fresh) == 1 and state(store, job_id) == JOB_STATE_SUCCEEDED


def test_a_local_command_does_not_take_a_dead_servers_job(store):
    queue_job(store), claim(store), let_leases_lapse(store.home)
    assert claim(store, "local") is None and claim(store)


@pytest.mark.parametrize("running", [False, True])
def test_a_local_job_whose_every_process_died_is_interrupted(store, running):
    job_id = queue_job(store, "local")
    assert claim(store) is None and claim(store, "another") is None
    assert not running or claim(store, "local")
    let_leases_lapse(store.home)
    assert claim(store) is None and state(store, job_id) == JOB_STATE_INTERRUPTED


def test_a_job_that_makes_headway_survives_any_number_of_deaths(store):
    queue_job(store)
    for _ in range(10):
        lease, blob = claim(store), store.blobs.put([b"checkpoint"])
        with store.write(adopting=blob) as catalogue:
            catalogue.jobs.keep_checkpoint(lease, 0, blob)
            catalogue.jobs.note_death(lease, "of SIGKILL")
        assert blobs(store) == {blob}
    publish(store, claim(store))
    assert blob not in blobs(store)


def test_tidying_sweeps_only_old_blobs_that_nothing_refers_to(store):
    queue_job(store), publish(store, claim(store))
    kept = blobs(store)
    for name in (*kept, store.blobs.put([b"left by a crash"])):
        os.utime(store.blobs.path(name), (0, 0))
    young = store.blobs.put([b"about to be adopted"])
    store.tidy(None)
    assert blobs(store) == {*kept, young}


def test_an_upload_that_stalls_until_it_is_swept_is_not_acknowledged(store):
    def stalling():
        yield b"a,b\n"
        store.blobs.sweep(set(), grace=-60)

    with pytest.raises(FileNotFoundError):
        store.blobs.put(stalling())


def test_datasets_expire_unless_a_job_needs_them(store):
    _, needed = (store_dataset(store, [Table(file=text)], "table").id for text in (b"a\n1", b"a\n2"))
    queue_job(store, dataset=needed)
    with catalogue_of(store.home) as catalogue:
        catalogue.execute("UPDATE datasets SET used = ?", [time.time() - 200 * 3600])
    for hours in (300, None):  # a local command gives none, and abides by the server's
        store.tidy(hours)
        assert len(blobs(store)) == 2
    store.tidy(168)
    with store.read() as catalogue:
        assert blobs(store) == {catalogue.datasets.get(needed).blob}


def test_the_migrations_make_the_schema(store):
    engine = sql.create_engine(f"sqlite:///{store.home}/catalogue.sqlite", poolclass=sql.NullPool)
    with engine.connect() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION


def test_a_store_from_a_newer_release_is_refused(store):
    with catalogue_of(store.home) as catalogue:
        catalogue.execute("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(NeurondError, match="newer release"):
        Client(home=store.home)

"""Each of the client's methods, against a server and in local mode."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from neurond import (
    AlreadyExistsError,
    Client,
    InvalidInputError,
    JobError,
    NotFoundError,
    PreconditionError,
)
from support.samples import BITS, ENDLESS, TINY, XOR, columns_of, constant, customers, line
from support.servers import Daemon


def test_the_documented_xor_example(client, name):
    client.create_network(name, layers="2,8:tanh,1:sigmoid", seed=0)
    reports = []
    result = client.train(name, BITS, XOR, epochs=5000, on_progress=reports.append)
    assert (result.version, result.live, reports[-1].epoch) == (1, True, 5000)
    assert client.predict(name, BITS).round().ravel().tolist() == XOR


def test_classifying(client, churn):
    answer = client.classify(churn, [{"plan": "free", "age": 50}, {"plan": "pro", "age": 60}], top_k=5)
    assert (answer.labels, answer.classes) == (["yes", "no"], ["no", "yes"])
    assert answer.top == [["yes", "no"], ["no", "yes"]]
    assert_allclose(answer.probabilities.sum(axis=1), 1)
    assert [part.labels for part in client.classify_stream(churn, [["free", 50]])] == [["yes"]]


def test_evaluating_classes(client, churn):
    rows = customers(100, seed=1)
    truth = np.array(columns_of(rows)["churned"])
    answer, scores = client.classify(churn, rows), client.evaluate(churn, rows, importance=True)
    assert scores.accuracy == np.mean(answer.labels == truth) > 0.9
    assert scores.log_loss == pytest.approx(
        -np.log(answer.probabilities[range(100), 1 * (truth == "yes")]).mean()
    )
    assert [(each.label, sum(each.predicted)) for each in scores.classes] == [
        (label, sum(truth == label)) for label in ("no", "yes")
    ]
    assert {each.column for each in scores.importance if each.rise > 0} == {"plan", "age"}
    assert client.evaluate(churn, rows, truth).accuracy == scores.accuracy


def test_evaluating_numbers(client, trend):
    table = line(100, seed=1)
    errors = client.predict(trend, table).ravel() - table["y"]
    scores = client.evaluate(trend, table, importance=True)
    assert (scores.rows, scores.version, scores.accuracy) == (100, 1, None)
    assert (scores.rmse, scores.mae) == pytest.approx((np.sqrt(np.mean(errors**2)), np.abs(errors).mean()))
    assert [each.column for each in scores.importance] == ["x", "z"]


def test_intervals(client, trend):
    table = line(500, seed=1)
    answer = client.predictions(trend, table, interval=0.8)
    assert answer.names == ["y"]
    assert 0.65 < np.mean((answer.lower[:, 0] <= table["y"]) & (table["y"] <= answer.upper[:, 0])) < 0.99


def test_networks(client, name):
    created = client.create_network(name, "2,3,1")
    assert (created.layers, created.aliases, created.version_count) == ("2,3:relu,1:linear", {}, 0)
    assert client.get_network(name) == created
    assert created in client.list_networks()
    client.delete_network(name)
    assert name not in [network.name for network in client.list_networks()]


def test_versions_and_aliases(client, name, add_version):
    for value in (1, 2, 3):
        add_version(name, value)
    assert client.promote(f"{name}@1", "canary").aliases == {"canary": 1, "live": 3}
    assert [client.predict(name + at, [0]).item() for at in ("", "@2", "@canary")] == [3, 2, 1]
    assert [(v.number, v.aliases) for v in client.list_versions(name)] == [
        (3, ["live"]),
        (2, []),
        (1, ["canary"]),
    ]
    with pytest.raises(PreconditionError, match="canary"):
        client.delete_version(name, 1)
    client.delete_alias(name, "canary")
    client.delete_version(name, 1)
    assert client.get_network(name).version_count == 2


def test_datasets(client, name):
    rows = customers(41)
    dataset = client.upload(rows)
    assert client.upload(rows).id == dataset.id != client.upload(rows[1:]).id
    assert client.get_dataset(dataset.id).size_bytes == dataset.size_bytes > 0
    assert dataset.id in [each.id for each in client.list_datasets()]
    assert (
        client.train(name, dataset, target="churned", **TINY).rows
        == client.evaluate(name, dataset).rows
        == 41
    )
    client.delete_dataset(dataset.id)
    with pytest.raises(NotFoundError):
        client.predict(name, dataset)


def test_jobs(client, name):
    client.create_network(name, "2,1")
    job = client.start_training(name, BITS, XOR, epochs=30, report_epochs=10)
    reports = list(job)
    assert [report.epoch for report in reports] == [10, 20, 30]
    assert list(client.watch(job.id)) == reports
    assert client.list_jobs(name)[0].id == job.result().job_id == job.id
    assert client.get_job(job.id).state == job.cancel().state == "succeeded"
    client.delete_job(job.id)
    assert (client.list_jobs(name), client.get_version(name).number) == ([], 1)


def test_a_running_job_holds_its_record_its_data_and_its_networks_turn(client, name):
    client.create_network(name, "2,1")
    dataset = client.upload(BITS)
    running = client.start_training(name, dataset, XOR, **ENDLESS)
    next(iter(running))
    waiting = client.start_training(name, BITS, XOR)
    assert [job.state for job in client.list_jobs(name)] == ["queued", "running"]
    for delete, what in ((client.delete_job, running.id), (client.delete_dataset, dataset.id)):
        with pytest.raises(PreconditionError):
            delete(what)
    waiting.cancel()
    with pytest.raises(JobError, match="no weights"):
        waiting.result()
    running.cancel()
    assert (running.result().stop, running.status().state) == ("cancelled", "cancelled")


def test_a_repeated_request_trains_once(client, name):
    client.create_network(name, "2,1")
    first, second = (client.train(name, BITS, XOR, request_id=name) for _ in range(2))
    assert (second.job_id, second.version) == (first.job_id, 1)


def test_a_failed_first_training_leaves_no_network(client, name):
    with pytest.raises(InvalidInputError, match="'churned'"):
        client.train(name, customers(20), target="chruned")
    with pytest.raises(NotFoundError):
        client.get_network(name)


def test_threads_share_a_client(client, name):
    client.create_network(name, "1,1", weights=[([[2]], [0])])
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda x: client.predict(name, [x]).item(), range(40))
    assert list(answers) == list(range(0, 80, 2))


REFUSALS = [
    (lambda c, n: c.create_network(n), AlreadyExistsError, "name"),
    (lambda c, n: c.create_network("a b"), InvalidInputError, "name"),
    (lambda c, n: c.create_network(n + "x", "2,0"), InvalidInputError, "layers"),
    (lambda c, n: c.create_network(n + "x", [2, 1]), InvalidInputError, "layers"),
    (lambda c, n: c.create_network(n + "x", "2,1", weights=[[1, 2]]), InvalidInputError, "weights"),
    (lambda c, n: c.predict("absent", [0]), NotFoundError, "network"),
    (lambda c, n: c.predict(f"{n}@9", [0]), NotFoundError, "network"),
    (lambda c, n: c.predict(None, [0]), InvalidInputError, "network"),
    (lambda c, n: c.predict(5, [0]), InvalidInputError, "network"),
    (lambda c, n: c.predictions(n, [0], interval=90), InvalidInputError, "interval"),
    (lambda c, n: c.predictions(n, {"a": [0]}, keep=["b"]), InvalidInputError, "keep"),
    (lambda c, n: c.classify(n, [0], top_k=-1), InvalidInputError, "top_k"),
    (lambda c, n: c.classify(n, [0], positive="cat"), InvalidInputError, "positive"),
    (lambda c, n: c.evaluate(n, [0, 1], [1]), InvalidInputError, "targets"),
    (lambda c, n: c.train(n, [0], [0], epoch=1), InvalidInputError, "epoch"),
    (lambda c, n: c.train(n, [0], [0], epochs=1.5), InvalidInputError, "epochs"),
    (lambda c, n: c.train(n, [0], [0], learning_rate=-1), InvalidInputError, "learning_rate"),
    (lambda c, n: c.train(n, [0], [0], members=2), InvalidInputError, "members"),
    (lambda c, n: c.train(n, [0], [0], fresh=True, warm_start=True), InvalidInputError, "fresh"),
    (lambda c, n: c.train(n, {"a": [0]}), InvalidInputError, "target"),
    (lambda c, n: c.promote(n), InvalidInputError, "network"),
    (lambda c, n: c.promote(f"{n}@1", "7"), InvalidInputError, "alias"),
    (lambda c, n: c.rollback(n), PreconditionError, "alias"),
    (lambda c, n: c.delete_alias(n, "live"), InvalidInputError, "alias"),
    (lambda c, n: c.prune(n, keep=-1), InvalidInputError, "keep"),
    (lambda c, n: c.save(n, "absent/model"), InvalidInputError, "path"),
    (lambda c, n: c.load(n, "absent"), InvalidInputError, "path"),
    (lambda c, n: c.watch("absent"), NotFoundError, "job_id"),
]


@pytest.mark.parametrize(("call", "kind", "field"), REFUSALS)
def test_a_refusal_names_its_field(client, name, call, kind, field):
    with pytest.raises(kind) as caught:
        call(client, constant(client, name, 0))
    assert caught.value.field == field


def test_everything_is_there_after_a_restart(tmp_path):
    def state(client):
        return (
            client.list_networks(),
            client.list_versions("churn"),
            client.list_jobs(),
            client.list_datasets(),
        )

    rows, home = customers(40), tmp_path / "home"
    with Client(home=home) as client:
        client.train("churn", rows, target="churned", **TINY)
        client.promote("churn@1", "canary")
        before, answers = state(client), client.predict("churn", rows)
    with Daemon(home) as daemon, Client(daemon.address) as client:
        assert state(client) == before
        assert_array_equal(client.predict("churn@canary", rows), answers)


def test_a_null_list_is_missing_whatever_its_neighbours(remote, name):
    visits = [[1.0] * (row % 5) if row % 7 else None for row in range(70)]
    remote.train(name, {"visits": visits}, [len(each or ()) + 0.5 for each in visits], members=1, epochs=2)
    rows = [{"visits": each} for each in ([1, 2, 3], None, [None] * 3)]
    alone = [remote.predict(name, [row]).item() for row in rows]
    assert alone[1] != alone[2]
    assert remote.predict(name, rows).ravel().tolist() == alone
    assert remote.predict(name, rows[:2]).ravel().tolist() == alone[:2]

"""The rules that callers rely on."""

import grpc
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from neurond import InvalidInputError, NotFoundError, PreconditionError
from neurond.protocol import wire
from neurond.v1 import service_pb2 as pb
from support.samples import (
    BITS,
    ENDLESS,
    QUICK,
    TINY,
    XOR,
    as_csv,
    columns_of,
    constant,
    customers,
    kinds,
    line,
    roles,
)
from support.servers import wait_for


def test_a_plain_network_trains_on_unless_told_to_start_over(remote, name):
    remote.create_network(name, "2,4:tanh,1:sigmoid")
    first, second, third = (remote.train(name, BITS, XOR, epochs=300, fresh=fresh) for fresh in (0, 0, 1))
    assert [each.continued for each in (first, second, third)] == [False, True, False]
    assert second.progress.loss < first.progress.loss == third.progress.loss
    assert (first.held_out, first.progress.validation_loss) == (False, None)


def test_an_automatic_network_starts_over_unless_told_to_train_on(remote, name):
    runs = [remote.train(name, line(), target="y", warm_start=warm, **TINY) for warm in (False, False, True)]
    assert [each.continued for each in runs] == [False, False, True]
    assert runs[2].scores.rmse < runs[1].scores.rmse == runs[0].scores.rmse


def test_a_retrain_inherits_and_reports_what_differs(remote, name):
    table = line(60) | {"zip": np.arange(60) % 3}
    remote.train(name, table, target="y", columns={"ZIP": "category", "z": "ignored"}, seed=3, **TINY)
    again = remote.train(name, table | {"new": table["x"] ** 2}, seed=4)
    assert again.overrides == TINY | {
        "target": ["y"],
        "task": "regression",
        "columns": {"zip": "category", "z": "ignored"},
        "seed": 4,
    }
    assert (kinds(again.details)["zip"], roles(again.details)["z"]) == ("category", "unused")
    assert {"Changed seed 3 -> 4.", "New columns: 'new'."} <= set(again.remarks)
    forgetful = remote.train(name, table, target="y", forget=True, **TINY)
    assert (kinds(forgetful.details)["zip"], roles(forgetful.details)["z"]) == ("number", "input")


def test_a_column_keeps_its_kind_when_a_later_table_alone_would_read_otherwise(remote, name):
    remote.train(name, {"code": ["1", "2", "x"] * 20, "y": [1.5, 2.5, 3.5] * 20}, target="y", **TINY)
    assert kinds(remote.train(name, b"code,y\n" + b"1,1.5\n2,2.5\n" * 20).details)["code"] == "category"


def test_the_same_seed_gives_the_same_model(remote, local, name):
    def answers(client, seed):
        version = client.train(name, line(), target="y", seed=seed, **TINY | {"members": 3}).version
        return client.predict(f"{name}@{version}", line(9))

    assert_array_equal(answers(remote, 1), answers(local, 1))
    assert (answers(remote, 1) != answers(remote, 2)).all()


def three_classes():
    table = line()
    return {"x": table["x"], "y": table["x"] // 3.4}


@pytest.mark.parametrize(
    ("change", "settings", "why"),
    [
        (lambda t: t | {"w": t["x"] ** 2}, {}, "needs the column 'w'"),
        (lambda t: t, {"task": "regression"}, "changes the task"),
        (lambda t: t | {"y": t["y"].clip(0, 1)}, {}, "drops the class '2'"),
        (lambda t: t | {"y": np.sort(t["y"])}, {}, "constant guess"),
    ],
)
def test_a_version_that_could_hurt_callers_is_kept_but_not_live(remote, name, change, settings, why):
    assert remote.train(name, three_classes(), target="y", **QUICK).live
    result = remote.train(name, change(three_classes()), **settings)
    assert not result.live
    assert why in result.held_back
    assert f"neurond promote {name}@2" in result.held_back
    assert remote.predictions(name, {"x": 1}).version == 1
    assert remote.promote(f"{name}@2").aliases == {"live": 2}


def test_a_version_with_other_outputs_is_not_made_live(remote, name):
    table = line()
    remote.train(name, table, target="y", **TINY)
    assert "outputs" in remote.train(name, table, target=["y", "z"]).held_back


def test_a_retrain_on_shuffled_columns_keeps_the_order_of_inputs_and_outputs(remote, name):
    table = line() | {"minus": -line()["x"]}
    remote.train(name, table, target=["minus", "y"], **QUICK)
    assert remote.train(name, dict(reversed(table.items()))).live
    assert remote.predict(name, [[8, 1]]).ravel() == pytest.approx([-8, 24], abs=2)
    assert remote.evaluate(name, table).rmse < 1


def test_a_version_that_needs_fewer_columns_goes_live(remote, name):
    remote.train(name, line(), target="y", **QUICK)
    assert remote.train(name, line(), columns={"z": "ignored"}).live


def test_a_job_that_ends_after_a_rollback_leaves_live_alone(remote, name):
    remote.reset(constant(remote, name, 0, 2))
    job = remote.start_training(name, BITS, XOR, time_limit=2)
    next(iter(job))
    remote.rollback(name)
    assert "moved live" in job.result().held_back
    assert remote.get_network(name).aliases == {"live": 1}


def test_each_rollback_undoes_one_move(client, name, add_version):
    for value in (1, 2, 3):
        add_version(name, value)
    client.promote(f"{name}@1")
    assert [client.rollback(name).aliases["live"] for _ in range(3)] == [3, 2, 1]
    with pytest.raises(PreconditionError):
        client.rollback(name)


def test_pruning_spares_what_aliases_need_and_numbers_are_not_reused(remote, name):
    remote.reset(constant(remote, name, 0, 2))
    for _ in range(4):
        remote.train(name, BITS, XOR, on_progress=lambda _: False, **ENDLESS)
    remote.promote(f"{name}@4", "canary")
    remote.delete_alias(name, "canary")
    assert remote.prune(name, keep=1) == [3, 4, 5]
    assert remote.prune(name, keep=0) == [6]
    assert remote.reset(name).version == 7


def test_one_call_uses_one_version(remote, stub, name):
    def requests():
        request = pb.PredictStreamRequest(network=constant(remote, name, 5))
        wire.pack(np.zeros(1), request.inputs.columns.add().values)
        yield request
        wait_for(lambda: replies)
        remote.reset(name)
        yield request

    replies = []
    for reply in stub.PredictStream(requests()):
        replies.append((reply.predictions.version, reply.predictions.rows[0].values[0]))
    assert replies == [(1, 5), (1, 5)]
    assert remote.predictions(name, [0]).version == 2


def test_the_very_next_answer_reflects_each_change(client, name, add_version):
    def live():
        return client.predictions(name, [0]).version

    assert (add_version(name, 1).version, live()) == (1, 1)
    assert (add_version(name, 2).version, live()) == (2, 2)
    assert (client.train(name, [0, 1], [0.5, 2], epochs=1).version, live()) == (3, 3)
    assert (client.promote(f"{name}@1").aliases["live"], live()) == (1, 1)
    client.delete_version(name, client.predictions(f"{name}@2", [0]).version)
    with pytest.raises(NotFoundError):
        client.predict(f"{name}@2", [0])
    client.delete_network(name)
    with pytest.raises(NotFoundError):
        live()


def train_request(remote, name, **settings):
    inputs, targets = ({"dataset": remote.upload(each).id} for each in (BITS, XOR))
    return pb.TrainRequest(network=name, inputs=inputs, targets=targets, settings=settings)


def test_a_failed_job_ends_its_stream_with_an_error(remote, stub, name):
    stream = stub.Train(train_request(remote, constant(remote, name, 0, 3)))
    job_id = next(stream).job_id
    with pytest.raises(grpc.RpcError):
        list(stream)
    assert (stream.code(), remote.get_job(job_id).state) == (grpc.StatusCode.INVALID_ARGUMENT, "failed")
    with pytest.raises(InvalidInputError, match="3 inputs"):
        remote.watch(job_id).result()


@pytest.mark.parametrize("deadline", [None, 2])
def test_neither_a_dropped_stream_nor_a_deadline_cancels_a_job(remote, stub, name, deadline):
    stream = stub.Train(train_request(remote, constant(remote, name, 0, 2), **ENDLESS), timeout=deadline)
    job = remote.watch(next(stream).job_id)
    if not deadline:
        stream.cancel()
    with pytest.raises(grpc.RpcError):
        list(stream)
    then = wait_for(lambda: job.status().progress).seconds
    wait_for(lambda: job.status().progress.seconds > then + 0.2)
    assert job.cancel().state == "running"
    wait_for(lambda: job.status().state == "cancelled")  # or it would write to the store during the next test


def test_scoring_stores_nothing(remote, shared_server, name):
    def stored():
        return {each.id for each in remote.list_datasets()}, set((shared_server.home / "blobs").rglob("*"))

    remote.train(name, customers(40), target="churned", **TINY)
    datasets, files = stored()
    for rows in (as_csv(customers(50, seed=7)), columns_of(customers(50, seed=8))):
        list(remote.classify_stream(name, rows))
        remote.evaluate(name, rows)
    assert files
    assert stored()[0] <= datasets
    assert stored()[1] <= files

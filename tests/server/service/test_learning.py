"""Online learning over a stream."""

import queue

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from neurond import DivergedError, InvalidInputError, PreconditionError
from neurond.v1 import service_pb2 as pb
from support.samples import BITS, OR, TINY, XOR, constant, line
from support.servers import wait_for

SGD = {"optimizer": "sgd", "learning_rate": 0.25}


def test_each_row_is_answered_before_its_update(client, name):
    with client.learn(constant(client, name, 0), **SGD) as stream:
        learned = stream.send([[1], [1]], [8, 8])
        assert (learned.outputs.tolist(), learned.rows) == ([[0], [4]], 2)
        assert client.predict(name, [1]) == 0
        assert stream.publish().details.training.rows == 2
        assert client.predict(name, [1]) == 6
        stream.send([[1]], [8])
    assert (stream.publication.details.training.rows, client.predict(name, [1])) == (3, 7)


def test_rows_one_at_a_time_teach_the_same_as_a_training_in_order(remote, name):
    for each in (name, f"{name}.twin"):
        remote.create_network(each, "2,3:tanh,1:sigmoid")
    with remote.learn(name, **SGD) as stream:
        for row, target in zip(BITS * 3, XOR * 3, strict=True):
            stream.send([row], [target])
    remote.train(f"{name}.twin", BITS, XOR, epochs=3, batch_size=1, order="sequential", **SGD)
    assert_allclose(remote.predict(name, BITS), remote.predict(f"{name}.twin", BITS), rtol=1e-5)


@pytest.mark.parametrize("labels", [["off", "on"], [False, True], [3, 7]])
def test_labels_by_name(remote, name, labels):
    rows = [{"a": a, "b": b, "y": labels[y]} for (a, b), y in zip(BITS, OR, strict=True)]
    remote.create_network(name, "2,1:sigmoid")
    with remote.learn(name, target="y", classes=labels, **SGD) as stream:
        stream.send(rows[0])
        assert stream.send(rows * 100).rolling_accuracy == 1
    with remote.learn(name) as stream:
        assert stream.send(rows).rolling_accuracy == 1
    assert repr(remote.classify(name, rows).labels) == repr([row["y"] for row in rows])


def test_columns_in_another_order_leave_the_order_of_positions_alone(remote, name):
    remote.create_network(name, "2,1")
    remote.train(name, line(), target="y", epochs=1)
    with remote.learn(name) as stream:
        stream.send(dict(reversed(line().items())))
    assert remote.predict(name, [[1, 9]]) == remote.predict(name, {"x": 1, "z": 9})


def test_only_the_last_interim_versions_are_kept(remote, name):
    with remote.learn(constant(remote, name, 0), **SGD) as stream:
        for _ in range(6):
            stream.send([[1]], [8])
            stream.publish()
        stream.send([[1]], [8])
    assert [version.number for version in remote.list_versions(name)] == [8, 7, 6, 5, 1]


def test_ten_thousand_updates_leave_the_model_its_size(remote, name):
    with remote.learn(constant(remote, name, 0), **SGD) as stream:
        stream.send([[1]], [8])
        size = stream.publish().details.size_bytes
        assert stream.send([[1]] * 10_000, [8] * 10_000).rows == 10_001
    assert stream.publication.details.size_bytes < size + 100


@pytest.mark.parametrize(("inputs", "targets"), [([[1, 2]], [8]), ([["abc"]], [8]), ([[1]], [None])])
def test_a_bad_row_ends_the_stream_and_keeps_what_came_before(remote, name, inputs, targets):
    with remote.learn(constant(remote, name, 0), **SGD) as stream:
        stream.send([[1]], [8])
        with pytest.raises(InvalidInputError, match="version 2"):
            stream.send(inputs, targets)
        with pytest.raises(PreconditionError, match="ended"):
            stream.send([[1]], [8])
    assert remote.predict(name, [1]) == 4


def test_a_dropped_stream_keeps_what_it_learned(remote, stub, name):
    request, requests = pb.LearnRequest(network=constant(remote, name, 0), settings=SGD), queue.SimpleQueue()
    request.inputs.rows.add(number_value=1)
    request.targets.rows.add(number_value=8)
    requests.put(request)
    stream = stub.Learn(iter(requests.get, None))
    assert next(stream).rows == 1
    stream.cancel()
    requests.put(None)
    wait_for(lambda: remote.predict(name, [1]) == 4)


def test_a_stream_with_no_rows_or_runaway_weights_publishes_nothing(remote, name):
    assert remote.learn(constant(remote, name, 0)).close() is None
    with remote.learn(name, optimizer="sgd", learning_rate=1e6) as stream, pytest.raises(DivergedError):
        stream.send([[100]] * 50, [8] * 50)
    assert remote.get_network(name).version_count == 1


def test_a_stream_does_not_undo_a_promotion(remote, name):
    with remote.learn(constant(remote, name, 0), **SGD) as stream:
        stream.send([[1]], [8])
        remote.reset(name)
        answer = remote.predict(name, [1])
    assert "moved live" in stream.publication.held_back
    assert_array_equal(remote.predict(name, [1]), answer)


def test_an_automatic_network_does_not_learn_online(remote, name):
    remote.train(name, line(20), target="y", **TINY)
    with pytest.raises(InvalidInputError, match="automatic"):
        remote.learn(name)

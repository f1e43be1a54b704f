"""The quick ways through the server give what the ordinary way gives."""

import json
import queue
import threading

import grpc
import numpy as np
import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given, settings
from hypothesis import strategies as st

from neurond import InvalidInputError
from neurond.v1 import service_pb2 as pb
from neurond_server.prediction.read_ahead import ReadAhead
from support.samples import unique_name
from support.servers import wait_for

NUMBERS = st.floats() | st.sampled_from([None, 0, "", "n/a", " 7 ", "$3", "1,234", "abc", True, [1], [1, 2]])
ROWS = st.fixed_dictionaries(
    {
        "age": NUMBERS,
        "spend": NUMBERS,
        "plan": st.sampled_from(["pro", " PRO", "free", "new", "", None, 3, 3.5, 1e17, False, {"a": 1}]),
        "member": st.sampled_from([True, False, "yes", "N", 0, 1, 2, None, ""]),
    }
)


@pytest.fixture(scope="module")
def network(remote):
    rng = np.random.default_rng(0)
    table = {
        "age": np.where(rng.random(200) < 0.1, np.nan, rng.normal(40, 9, 200)),
        "spend": rng.lognormal(3, 1, 200),
        "plan": rng.choice(["pro", "free", "3", None], 200).tolist(),
        "member": rng.random(200) < 0.5,
        "left": rng.choice(["yes", "no"], 200).tolist(),
    }
    remote.train(name := unique_name(), table, target="left", epochs=2)
    return name


def with_rows(request, rows):
    for row in rows:
        request.inputs.rows.add().struct_value.update(row)
    return request


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(ROWS)
def test_a_lone_row_is_answered_or_refused_as_it_is_in_company(stub, network, row):
    def outcome(count):
        try:
            reply = stub.Predict(with_rows(pb.PredictRequest(network=network), [row] * count)).predictions
        except grpc.RpcError as error:
            return error.code(), error.details()
        return list(reply.rows[0].values), {name: n / count for name, n in reply.unknown.items()}

    assert outcome(1) == outcome(2)


def single_rows(network, count, **options):
    rows = [{"age": n, "spend": 9, "plan": "new" if n % 3 else "pro", "member": True} for n in range(count)]
    return rows, [with_rows(pb.PredictStreamRequest(network=network, **options), [row]) for row in rows]


@pytest.mark.parametrize("merge", [False, True])
def test_rows_streamed_singly_are_all_answered_in_order(stub, network, merge):
    rows, requests = single_rows(network, 300, merge_replies=merge)
    replies = list(stub.PredictStream(iter(requests)))
    together = stub.Predict(with_rows(pb.PredictRequest(network=network), rows)).predictions
    sizes = [len(reply.predictions.rows) for reply in replies]
    assert [row for reply in replies for row in reply.predictions.rows] == list(together.rows)
    assert [reply.first_row for reply in replies] == np.cumsum([0, *sizes[:-1]]).tolist()
    assert sum(reply.predictions.unknown.get("plan", 0) for reply in replies) == 200
    assert max(sizes) <= (128 if merge else 1)


@pytest.mark.parametrize("merge", [False, True])
def test_a_caller_may_wait_for_each_reply(stub, network, merge):
    outbox = queue.SimpleQueue()
    replies = stub.PredictStream(iter(outbox.get, None))
    for index, request in enumerate(single_rows(network, 5, merge_replies=merge, classify={})[1]):
        outbox.put(request)
        assert MessageToDict(next(replies)).get("firstRow", "0") == str(index)
    outbox.put(None)
    assert list(replies) == []


def test_the_rows_before_a_bad_one_are_answered(stub, network):
    requests = single_rows(network, 50)[1]
    requests[40].inputs.rows[0].struct_value["age"] = "old"
    answered = []
    with pytest.raises(grpc.RpcError, match="row 41, column 'age'"):
        answered.extend(stub.PredictStream(iter(requests)))
    assert len(answered) == 40


def test_reading_ahead_rests_when_full_and_ends_with_its_consumer():
    read, closed = [], threading.Event()

    def endless():
        try:
            while True:
                read.append(len(read))
                yield read[-1]
        finally:
            closed.set()

    with ReadAhead(endless(), lambda _: 1, room=3) as ahead:
        wait_for(lambda: len(read) >= 3)
        assert next(ahead.groups(linger=True)) == [0, 1, 2]
    assert closed.wait(60)
    assert len(read) <= 6


def test_keys_may_differ_in_case_from_row_to_row(remote, stub, network):
    row = {"age": 30, "spend": 9, "plan": "pro", "member": True}
    rows = [row, {f" {key.title()}": cell for key, cell in row.items()}]
    sent = stub.Predict(with_rows(pb.PredictRequest(network=network), rows)).predictions
    lines = "\n".join(map(json.dumps, rows)).encode()
    for answers in (
        [list(each.values) for each in sent.rows],
        *(remote.predict(network, x) for x in (rows, lines)),
    ):
        assert np.array_equal(answers, np.tile(remote.predict(network, [row]), (2, 1)))


def test_a_percentage_is_not_taken_for_a_probability(remote, network):
    with pytest.raises(InvalidInputError, match="min_score: must be a probability, "):
        remote.classify(network, [{"age": 30, "spend": 9, "plan": "pro", "member": True}], min_score=80)

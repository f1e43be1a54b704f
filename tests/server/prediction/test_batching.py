"""Calls that are answered together each get just what they would get alone."""

import asyncio
import csv
import io
import json
from collections import Counter
from itertools import product

import grpc
import httpx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neurond._inputs.tables import pieces_of
from neurond.protocol import wire
from neurond.v1 import service_pb2 as pb
from neurond_server.models.cache import VersionCache
from neurond_server.prediction.batching import MOST_BYTES, Batcher
from neurond_server.prediction.log_buffer import LogBuffer
from neurond_server.prediction.watching.watcher import Watcher
from neurond_server.service.call_counts import ROWS, CallCounts
from neurond_server.service.predicting import Predicting
from neurond_server.store import Store
from neurond_server.transports.open_inference import InferenceService
from neurond_server.transports.open_inference.inference_pb2 import ModelInferRequest
from nn_core import InputError
from support.samples import unique_name

USUAL = {"age": 40, "plan": "pro", "joined": "2024-03-01", "at": "18:30", "note": "late and rude"}
ODD = {
    "age": [None, 31.5, 1e9, "1,234", "1,5", "old", " 7 ", [1]],
    "plan": [None, " FREE", "new", "newer", 3, True, {"a": 1}],
    "joined": [
        None,
        "1970-01-01T05:00:00+02:00",
        "9999-12-31",
        "13/02/2024",
        "02/13/2024",
        "01/02/2024",
        "soon",
    ],
    "at": [None, "6 pm", "25:00"],
    "note": [None, "", "kind quick fine", "zzz", 17],
    "Age": [50],
    "spare": ["x"],
}
CHANGES = st.sampled_from([(name, cell) for name, cells in ODD.items() for cell in cells])
ROW = st.lists(CHANGES, max_size=2).map(lambda changes: USUAL | dict(changes))
ASKED = st.sampled_from(
    [
        ("classifier", "Classify", {}),
        ("classifier", "Classify", {"top_k": 2, "min_score": 0.6}),
        ("classifier", "Classify", {"min_score": 80}),
        ("classifier", "Predict", {}),
        ("regressor", "Predict", {"interval": 0.9, "quantiles": [0.1, 0.5]}),
        ("regressor", "Classify", {}),
    ]
)
CALLS = st.lists(st.tuples(ASKED, st.lists(ROW, min_size=1, max_size=3)), min_size=2, max_size=12)


@pytest.fixture(scope="module")
def networks(remote):
    rng, count = np.random.default_rng(0), 300
    words = ["late", "rude", "kind", "quick", "fine", "and", "slow", "broken"]
    table = {
        "age": rng.normal(40, 9, count),
        "plan": rng.choice(["pro", "free", "3"], count).tolist(),
        "joined": (np.datetime64("2022-01-01") + rng.integers(0, 900, count)).astype(str).tolist(),
        "at": [f"{hour}:15" for hour in rng.integers(0, 24, count)],
        "note": [" ".join(rng.choice(words, 12)) for _ in range(count)],
    }
    amounts = table["age"] + 9 * np.char.count(table["note"], "late")
    targets = {"classifier": np.where(amounts > 50, "yes", "no").tolist(), "regressor": amounts}
    return {
        kind: remote.train(unique_name(), table | {"y": y}, target="y", epochs=2, hidden=[8]).network
        for kind, y in targets.items()
    }


@pytest.fixture(scope="module")
def service(shared_server):
    """The service's own methods, on the shared server's store, so that a test decides what waits together."""
    store = Store(shared_server.home)
    parts = dict.fromkeys(Predicting.__dataclass_fields__) | {"store": store, "cache": VersionCache(store)}
    parts |= {"counts": CallCounts(100), "log_buffer": LogBuffer(store), "watcher": Watcher(store)}
    yield Predicting(**parts)
    store.close()


def request_for(method, network, rows, **options):
    request = getattr(pb, f"{method}Request")(network=network, options=options)
    for row in rows:
        request.inputs.rows.add().struct_value.update(row)
    return request


def outcome_of(action, *arguments):
    try:
        return action(*arguments)
    except InputError as error:
        return str(error)


def alone(service, request):
    method = service.Predict if isinstance(request, pb.PredictRequest) else service.Classify
    return outcome_of(method, request, None)


def together(service, requests):
    batcher, outcomes = Batcher(service.cache, service.observers), {}
    for index, request in enumerate(requests):

        def deliver(make_reply, index=index):
            outcomes[index] = outcome_of(make_reply)

        service.cache.get(request.network).has_answered = True
        if (joined := outcome_of(service.join_batch, request, batcher, deliver)) is not True:
            outcomes[index] = joined
    batcher.flush()
    return [outcomes[index] for index in range(len(requests))]


def counted_rows(service):
    return Counter({name: tally[ROWS] for name, tally in service.counts.totals().by_network.items()})


def assert_as_if_alone(service, requests):
    before, expected = counted_rows(service), [alone(service, request) for request in requests]
    between = counted_rows(service)
    assert together(service, requests) == expected
    assert counted_rows(service) - between == between - before
    return expected


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(CALLS, st.booleans())
def test_each_call_gets_its_own_answer_counts_and_error(service, networks, calls, packed):
    assert_as_if_alone(
        service,
        [
            request_for(method, networks[kind], rows, packed=packed, **options)
            for (kind, method, options), rows in calls
        ],
    )


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(ROW, min_size=2, max_size=6))
def test_so_does_each_row_that_the_client_sends_as_columns(service, networks, rows):
    tables = [next(iter(pieces_of([row], "inputs"))) for row in rows]
    assert_as_if_alone(
        service, [pb.ClassifyRequest(network=networks["classifier"], inputs=t) for t in tables]
    )


def test_the_quick_way_reads_and_encodes_every_cell_as_a_table_does(service, networks):
    version, compared = service.cache.get(networks["classifier"]), 0
    assert len(version.model.encoder.features) == len(USUAL) and version.model.encoder.terms
    for row in (USUAL | {name: cell} for name, cells in ODD.items() for cell in cells):
        if rows := version.reader.read_rows([row]):
            table = version.reader.read({name: [cell] for name, cell in row.items()})
            quick, usual = version.row_encoder.encode(rows), version.model.encoder.encode(table)
            assert (quick.x.tobytes(), quick.unknown) == (usual.x.tobytes(), usual.unknown)
            assert np.array_equal(quick.bags.terms, usual.bags.terms)
            compared += 1
    assert compared >= 20


def test_an_answer_that_overflows_fails_no_other(service, remote, name):
    remote.create_network(name, "1,1", weights=[([[1e30]], [0])])
    requests = [pb.PredictRequest(network=name) for _ in range(3)]
    for request, column in zip(requests, ([1, 2], [3, 1e30], [4]), strict=True):
        wire.pack(np.array(column, np.float32)[:, None], request.inputs.columns.add().values)
    first, second, third = assert_as_if_alone(service, requests)
    assert "row 2 has values so large" in second
    assert [len(each.predictions.rows) for each in (first, third)] == [2, 1]


def test_each_logged_row_keeps_its_own_id_and_answer(service, remote, networks, name, tmp_path):
    remote.save(networks["regressor"], tmp_path / "model")
    remote.load(name, tmp_path / "model")
    remote.set_log(name, id_column="id", days=1)
    rows = [USUAL | {"id": f"r{age}", "age": age} for age in range(20, 26)]
    calls = [rows[:1], [USUAL | {"id": "bad", "age": "old"}], rows[1:4], rows[4:5], rows[5:]]
    requests = [request_for("Predict", name, each) for each in calls]
    together(service, [*requests, request_for("Predict", name, [USUAL | {"id": "hidden"}], unwatched=True)])
    service.log_buffer.flush()
    remote.export_log(name, file := io.BytesIO(), everything=True)
    entries = list(csv.DictReader(io.StringIO(file.getvalue().decode())))
    logged = sorted((entry["id"], float(entry["age"]), float(entry["logged_outputs"])) for entry in entries)
    answers = remote.predict(name, rows)[:, 0]
    assert logged == [(row["id"], row["age"], answer) for row, answer in zip(rows, answers, strict=True)]


@pytest.mark.parametrize("options", [{"reasons": 1}, {"explain": "yes"}])
def test_slow_calls_stay_out(service, networks, options):
    batcher, name = Batcher(service.cache, service.observers), networks["classifier"]
    usual = request_for("Classify", name, [USUAL])
    service.cache.get(name).has_answered = False
    assert not service.join_batch(usual, batcher, pytest.fail)
    alone(service, usual)
    assert batcher.version_for(name, 1, usual.options)
    for request in (
        request_for("Classify", name, [USUAL], **options),
        request_for("Classify", name, [USUAL] * 65),
        request_for("Classify", f"{name}@7", [USUAL]),
        pb.ClassifyRequest(network=name, inputs={"file": b"age\n1\n"}),
    ):
        assert not service.join_batch(request, batcher, pytest.fail)


def test_open_inference_calls_each_get_their_own_rows(service, networks):
    inference = InferenceService(service.store, service.cache, service.observers, lambda: True)
    requests = []
    for kind, (name, cell) in product(networks, [("age", 1e9), ("plan", "new"), ("note", ""), ("age", 20)]):
        request = ModelInferRequest(model_name=networks[kind], id=f"{name} {cell}")
        for column, value in (USUAL | {name: cell}).items():
            texts = {"bytes_contents": [str(value).encode()]}
            request.inputs.add(name=column, datatype="BYTES", shape=[1], contents=texts)
        requests.append(request)
    expected = [inference.ModelInfer(request, None) for request in requests]
    batcher, replies = Batcher(service.cache, service.observers), []
    assert all(inference.join_batch(request, batcher, replies.append) for request in requests)
    batcher.flush()
    assert [make_reply() for make_reply in replies] == expected


def odd_calls():
    asked = ASKED.elements
    changes = CHANGES.elements
    return [(asked[index % len(asked)], [USUAL | dict([change])]) for index, change in enumerate(changes * 2)]


def test_a_crowd_over_grpc_is_answered_as_each_is_alone(service, stub, networks):
    asked = [
        (method, request_for(method, networks[kind], rows, **options))
        for (kind, method, options), rows in odd_calls()
    ]
    for _ in range(2):  # the first round loads the versions
        calls = [getattr(stub, method).future(request) for method, request in asked]
        outcomes = [call.result() if call.code() is grpc.StatusCode.OK else call.details() for call in calls]
        assert outcomes == [alone(service, request) for _, request in asked]


def test_a_crowd_over_http_is_answered_as_each_is_alone(shared_server, networks):
    async def answers(padding):
        async with httpx.AsyncClient(base_url=shared_server.url, trust_env=False, timeout=120) as web:
            posts = (
                web.post(
                    f"/v1/networks/{networks[kind]}/{method.lower()}",
                    content=json.dumps({"rows": rows, **options}) + padding,
                )
                for (kind, method, options), rows in odd_calls()
            )
            return [(each.status_code, each.content) for each in await asyncio.gather(*posts)]

    assert asyncio.run(answers(" " * MOST_BYTES)) == asyncio.run(answers(""))

import asyncio
import json

import grpc
import numpy as np
import pytest

from neurond import AsyncClient
from neurond.errors import InvalidInputError, LimitError
from neurond.results.reasons import reasons_object
from neurond.v1 import service_pb2 as pb
from support.interop import Protocol, tensor
from support.releases import RELEASES, expected
from support.samples import QUICK, TINY, customers, unique_name


@pytest.fixture(scope="module")
def leaving(remote):
    return remote.train(unique_name(), customers(), target="churned", **QUICK).network


def test_classify_explains_the_label_and_predict_the_second_class(remote, leaving):
    rows = [{"plan": "free", "age": 60}, {"plan": "pro", "age": 20}, {"plan": "pro", "age": 60}]
    answer = remote.classify(leaving, rows, reasons=1)
    found = [each for (each,) in answer.explanations]
    assert [each.output for each in found] == answer.labels == ["yes", "yes", "no"]
    assert [each.answer for each in found] == answer.probabilities.max(axis=1).tolist()
    assert [(each.reasons[0].column, each.reasons[0].value) for each in found[:2]] == [
        ("plan", "free"),
        ("age", 20),
    ]
    assert all(each.reasons[0].effect > 0 for each in found)
    named = remote.classify(leaving, rows, reasons=1, explain="yes").explanations
    assert remote.predictions(leaving, rows, reasons=1).explanations == named
    assert named[2][0].reasons[0].effect == pytest.approx(-found[2].reasons[0].effect)
    assert remote.classify(leaving, rows, reasons=1, threshold=0).explanations == named
    assert remote.classify(leaving, rows, reasons=1, min_score=1).explanations == answer.explanations
    assert remote.classify(leaving, rows).explanations == []


def test_predict_explains_the_class_that_a_stored_threshold_is_for(remote, leaving, name, tmp_path):
    remote.save(leaving, tmp_path / "model")
    remote.load(name, tmp_path / "model")
    remote.threshold(name, customers(), recall=0.9, positive="no")
    assert remote.predictions(name, customers(1), reasons=1).explanations[0][0].output == "no"


def test_every_call_gives_the_same_reasons(remote, shared_server, stub, channel, leaving):
    rows = [{"plan": "free", "age": 60}, {"plan": "pro", "age": 20}]
    found = remote.classify(leaving, rows, reasons=2).explanations

    async def ask():
        async with AsyncClient(shared_server.address) as client:
            return await client.classify(leaving, rows[:1], reasons=2)

    assert asyncio.run(ask()).explanations == found[:1]
    assert [
        row for part in remote.classify_stream(leaving, rows, reasons=2) for row in part.explanations
    ] == found
    tables = [{"rows": [{"struct_value": row}]} for row in rows]
    first = pb.PredictStreamRequest(network=leaving, classify={"reasons": 2}, merge_replies=True)
    replies = stub.PredictStream(iter([first, *(pb.PredictStreamRequest(inputs=each) for each in tables)]))
    unpacked = [each for reply in replies for each in reply.classifications.explanations]
    assert [each.reasons[1].effect for each in unpacked] == [each.reasons[1].effect for (each,) in found]
    inputs = [tensor(name, [row[name] for row in rows]) for name in rows[0]]
    for outputs, parameters in ((), {"reasons": {"int64_param": 2}}), (["reasons"], {}):
        texts = Protocol(channel).answer(leaving, inputs, *outputs, parameters=parameters)["reasons"]
        assert list(map(json.loads, texts)) == list(map(reasons_object, found))
    with pytest.raises(grpc.RpcError, match="must be a whole number"):
        Protocol(channel).answer(leaving, inputs, parameters={"reasons": {"string_param": "many"}})


def test_values_are_as_the_caller_sent_them_and_a_split_column_is_one(remote, name):
    rng = np.random.default_rng(0)
    rows = [
        {
            "tags": sorted(rng.choice(["new", "red", "sale"], rng.integers(3), replace=False).tolist()),
            "visits": rng.integers(9, size=rng.integers(1, 5)).tolist(),
            "day": f"2024-03-{rng.integers(10, 29)}",
            "at": f"{rng.integers(10, 23)}:30:00",
            "paid": bool(rng.random() < 0.5),
            "price": f"${rng.integers(1, 9)},200.00",
            "taste": rng.normal(size=20).tolist(),
            "y": rng.normal(),
        }
        for _ in range(100)
    ]
    remote.train(name, rows, target="y", **TINY)
    row = rows[0] | {"tags": ["red", "sale"], "visits": [1, 5, 3], "price": "$1,200.00"}
    found = [
        remote.predictions(name, [each], reasons=99).explanations[0] for each in (row, dict.fromkeys(row))
    ]
    full, empty = ({reason.column: reason.value for reason in each.reasons} for (each,) in found)
    shown = {"visits": "count 3, mean 3, min 1, max 5, last 3", "price": 1200, "taste": "a list of 20"}
    assert json.dumps(full | {"y": row["y"]}, sort_keys=True) == json.dumps(row | shown, sort_keys=True)
    assert empty == dict.fromkeys(full)


def test_too_many_rows_for_one_call_go_by_stream_in_parts(remote, stub, name):
    remote.create_network(
        name, "600,2500,1", weights=[(np.ones((2500, 600)), np.zeros(2500)), (np.ones((1, 2500)), [0])]
    )
    x = np.zeros((30, 600))
    x[np.arange(30), np.arange(30)] = 1
    rows = {"rows": [{"list_value": row} for row in x.tolist()]}
    with pytest.raises(grpc.RpcError, match=r"at most 13 rows; send fewer, or use PredictStream"):
        stub.Predict(pb.PredictRequest(network=name, inputs=rows, options={"reasons": 1}))
    found = remote.predictions(name, x, reasons=1).explanations
    assert [each.reasons[0].column for (each,) in found] == [f"input_{index}" for index in range(30)]
    assert len(list(remote.predict_stream(name, x[:3], reasons=1))) == 3


def test_a_row_whose_reasons_fit_no_message_is_refused(caller, name):
    caller.create_network(name, "200,100", weights=[(np.ones((100, 200)), np.zeros(100))])
    with pytest.raises(LimitError, match="ask for fewer"):
        caller.predictions(name, np.zeros((1, 200)), reasons=200)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"reasons": -1}, "reasons: must be 1 or more"),
        ({"reasons": "two"}, "reasons: cannot be 'two'"),
        ({"explain": "yes"}, "explain: says what reasons are for"),
        ({"reasons": 1, "explain": "maybe"}, "explain: there is no 'maybe'"),
    ],
)
def test_bad_options(remote, leaving, options, complaint):
    with pytest.raises(InvalidInputError, match=complaint):
        remote.classify(leaving, customers(1), **options)


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_models_of_earlier_releases_are_explained(remote, release):
    for kind, case in expected(release).items():
        network = remote.load(unique_name(), release / f"{kind}.safetensors").network
        answer = remote.predictions(network, case["rows"][:2], reasons=99)
        for (each, *_), values in zip(answer.explanations, answer.values, strict=True):
            total = each.typical + sum(reason.effect for reason in each.reasons)
            assert total == pytest.approx(values[answer.names.index(each.output)], abs=1e-9)

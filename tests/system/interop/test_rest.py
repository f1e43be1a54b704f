"""The Open Inference Protocol's REST form, against its gRPC form."""

import json
import random

import numpy as np
import pytest

from support.interop import DATATYPES, orders, tensors
from support.web import ok, refusal


def given(datatype, data, shape=(1, 3), **others):
    return {"inputs": [{"name": "x", "datatype": datatype, "shape": shape, "data": data, **others}]}


def outputs_in(reply):
    return {each["name"]: np.reshape(each["data"], each["shape"]).tolist() for each in reply["outputs"]}


def test_it_answers_as_grpc_does(web, protocol, returns):
    table = orders(9, seed=1)
    table["price"][0] = np.nan
    inputs = [
        {"name": each["name"], "datatype": each["datatype"], "shape": each["shape"], "data": column.tolist()}
        for each, column in zip(tensors(table), table.values(), strict=True)
    ]
    body = json.dumps({"inputs": inputs, "id": "7", "parameters": {"threshold": 0.8}})
    expected = protocol.answer(returns, tensors(table), parameters={"threshold": {"double_param": 0.8}})
    for path, content in ((returns, body), (f"{returns}/versions/live", body.replace("NaN", "null"))):
        reply = ok(web.post(f"/v2/models/{path}/infer", content=content))
        assert outputs_in(reply) == {name: array.tolist() for name, array in expected.items()}
        assert (reply["id"], reply["model_version"], reply["parameters"]) == ("7", "1", {"missing.price": 1})


def test_health_and_metadata(web, trend):
    paths = "health/live", "health/ready", f"models/{trend}/ready", f"models/{trend}/versions/9/ready"
    assert [web.get(f"/v2/{path}").status_code for path in paths] == [200, 200, 200, 404]
    assert ok(web.get("/v2"))["extensions"] == ["binary_tensor_data"]
    assert ok(web.get(f"/v2/models/{trend}"))["inputs"][0] == {"name": "x", "datatype": "FP64", "shape": [-1]}
    assert refusal(web.get("/v2/models/absent")) == (404, "NOT_FOUND", "network")


def test_every_datatype_travels_as_json(web, echo):
    for datatype in DATATYPES:
        reply = ok(web.post(f"/v2/models/{echo}/infer", json=given(datatype, [1, 0, 1])))
        assert outputs_in(reply) == {"values": [[1, 0, 1]]}, datatype


@pytest.mark.parametrize(
    ("body", "remedy"),
    [
        (given("INT8", [1, 2, 300]), "not INT8"),
        (given("UINT64", [1, 2, -1]), "not UINT64"),
        (given("INT32", [1, 2, 2.5]), "not INT32"),
        (given("INT32", [1, 2, None]), "as FP64"),
        (given("BOOL", [1, 2, 0]), "not BOOL"),
        (given("FP16", [1, 2, 1e9]), "not FP16"),
        (given("FP64", [1, 2, "3"]), "text as BYTES"),
        (given("FP64", [1, 2]), "3 values in data"),
        (given("FP64", [[1, 2, 3, 4], [5, 6]], (2, 3)), "6 values in data"),
        (given("FP64", [[1, 2], [3, 4], [5, 6]], (2, 3)), "6 values in data"),
        (given("FP64", None), "either data or"),
        (given("FP64", None, parameters={"binary_data_size": 24}), "add up to"),
        ({"inputs": [{"name": "x"}]}, "missing required field"),
    ],
)
def test_a_value_is_never_changed_to_fit(web, echo, body, remedy):
    response = web.post(f"/v2/models/{echo}/infer", json=body)
    assert response.status_code == 400 and remedy in response.json()["error"]


@pytest.mark.slow
def test_no_request_causes_an_internal_error(web, trend):
    chance, odd = (
        random.Random(0),
        [None, True, -1, 0, 2, 2**63, 10**400, 1e308, "", "é", [], [[]], {}, [0.5]],
    )
    for _ in range(150):
        tensor = given(chance.choice([*DATATYPES, "BF16"]), [1, chance.choice([1, *odd])], [1, 2])["inputs"][
            0
        ]
        parameters = {chance.choice(["interval", "quantiles", "reasons", "explain"]): chance.choice(odd)}
        body = {"inputs": [tensor], "parameters": parameters}
        spoilt = chance.choice([{"": 0}, {"": 0}, body, tensor])
        spoilt[chance.choice(list(spoilt))] = chance.choice(odd)
        assert web.post(f"/v2/models/{trend}/infer", json=body).status_code in (200, 400, 413), body

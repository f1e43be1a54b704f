"""The Open Inference Protocol, held to the answers that Predict and Classify give."""

import subprocess
import sys
from importlib.metadata import version

import grpc
import numpy as np
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from neurond import Client
from neurond.protocol.server_options import ServerOptions
from neurond_server.app.server import Server
from neurond_server.transports.open_inference import SERVICE
from support.interop import ADMIN, DATATYPES, PREDICT, Protocol, orders, outputs_of, tensor, tensors
from support.operations import plain_channel, status_of
from support.samples import TINY, constant, line, unique_name

raw_and_typed = pytest.mark.parametrize("raw", [True, False], ids=["raw", "typed"])


def refusal(call, *arguments, code="INVALID_ARGUMENT", **named):
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **named)
    assert caught.value.code().name == code, caught.value.details()
    return caught.value.details()


def described(items):
    return [(each.name, each.datatype, list(each.shape)) for each in items]


def test_the_server_describes_itself(protocol):
    assert protocol.call("ServerLive").live and protocol.call("ServerReady").ready
    about = protocol.call("ServerMetadata")
    assert (about.name, about.version) == ("neurond", version("neurond"))


def test_a_server_is_live_before_it_is_ready(tmp_path):
    server = Server(ServerOptions(home=tmp_path, workers=0))
    with plain_channel(f"127.0.0.1:{server.grpc.listen('127.0.0.1:0')}") as channel:
        server.start()
        try:
            assert Protocol(channel).call("ServerLive").live
            assert not Protocol(channel).call("ServerReady").ready
        finally:
            server.stop()


def test_reflection_shows_both_services(channel):
    database = ProtoReflectionDescriptorDatabase(channel)
    pool = DescriptorPool(database)
    services = {name: pool.FindServiceByName(name) for name in database.get_services()}
    assert len(services["inference.GRPCInferenceService"].methods) == 6
    assert "Predict" in services["neurond.v1.NetworkService"].methods_by_name


def test_a_users_process_never_holds_the_protocols_names(tmp_path):
    script = f"""
import sys, neurond
from google.protobuf import descriptor_pool
with neurond.Client(home={str(tmp_path)!r}) as client:
    client.list_networks()
assert "neurond_server.transports.open_inference" not in sys.modules
import neurond_server.transports.open_inference
descriptor_pool.Default().FindMessageTypeByName("inference.ModelInferRequest")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.splitlines()[-1].startswith("KeyError"), done.stderr


def test_probes_need_no_token_and_the_rest_take_the_predict_one(guarded, name):
    stranger, caller = Protocol(guarded.channel), Protocol(guarded.channel, PREDICT)
    earlier = len(guarded.events("call"))
    found = {rpc: status_of(lambda rpc=rpc: stranger.call(rpc)) for rpc in SERVICE.methods_by_name}
    assert found.pop("ServerLive") == found.pop("ServerReady") == "OK"
    assert set(found.values()) == {"UNAUTHENTICATED"}

    with Client(guarded.address, token=ADMIN) as client:
        constant(client, name, 7)
    assert caller.call("ServerMetadata").name and caller.call("ModelReady", name=name).ready
    assert caller.call("ModelMetadata", name=name).versions == ["1"]
    assert caller.answer(name, [tensor("x", [0.0])])["values"] == 7
    calls = guarded.events("call")[earlier:]
    logged = {each["code"] for each in calls if each["method"] in SERVICE.methods_by_name}
    assert logged == {"UNAUTHENTICATED"}


def test_metadata_names_each_column(protocol, returns, echo):
    assert described(protocol.call("ModelMetadata", name=returns).inputs) == [
        ("plan", "BYTES", [-1]),
        ("price", "FP64", [-1]),
        ("gift", "BOOL", [-1]),
        ("day", "BYTES", [-1]),
        ("embedding", "FP64", [-1, 4]),
    ]
    assert described(protocol.call("ModelMetadata", name=echo).inputs) == [("input", "FP64", [-1, 3])]


@raw_and_typed
@pytest.mark.parametrize("model", ["returns", "trend", "echo"])
@pytest.mark.parametrize("rows", [0, 1, 20])
def test_metadata_alone_is_enough_to_make_a_request(protocol, request, model, rows, raw):
    def filled(items):
        return [(name, kind, [rows if n < 0 else n for n in shape]) for name, kind, shape in described(items)]

    about = protocol.call("ModelMetadata", name=request.getfixturevalue(model))
    blanks = {"BYTES": "", "BOOL": False, "FP64": 0.0}
    inputs = [tensor(name, np.full(shape, blanks[kind])) for name, kind, shape in filled(about.inputs)]
    reply = protocol.infer(about.name, inputs, raw=raw)
    assert described(reply.outputs) == filled(about.outputs)
    assert len(outputs_of(reply)) == len(about.outputs)
    assert bool(reply.raw_output_contents) == raw


@raw_and_typed
@pytest.mark.parametrize("rows", [1, 50])
def test_columns_get_the_answers_of_classify(protocol, remote, returns, rows, raw):
    table = orders(rows, seed=1)
    table["price"][0], table["day"][0], table["embedding"][0, 1] = np.nan, "", np.nan
    table["plan"][-1] = "new"
    expected = remote.classify(returns, table)
    upright = {name.upper(): column.reshape(rows, -1) for name, column in reversed(table.items())}
    for inputs in (table, upright | {"spare": np.zeros((rows, 2))}):
        reply = protocol.infer(returns, tensors(inputs), raw=raw, id="call 7")
        answer = outputs_of(reply)
        assert answer["label"].tolist() == expected.labels and answer["classes"].tolist() == expected.classes
        assert_array_equal(answer["probabilities"], expected.probabilities)
        assert (reply.id, reply.model_name, reply.model_version) == ("call 7", returns, "1")
        counted = ["unknown.plan", "missing.price", "missing.day", "missing.embedding"]
        assert {key: each.int64_param for key, each in reply.parameters.items()} == dict.fromkeys(counted, 1)


def test_a_matrix_holds_the_columns_in_the_order_of_the_metadata(protocol, remote, trend, returns):
    table = line(9)
    matrix = np.column_stack([table["x"], table["z"]])
    for name in ("input-0", "x"):
        assert_array_equal(
            protocol.answer(trend, [tensor(name, matrix)])["values"], remote.predict(trend, table)
        )

    table = orders(9) | {"embedding": np.full((9, 4), 0.5)}
    texts = np.column_stack([column.astype(str) for column in table.values()])
    assert_array_equal(
        protocol.answer(returns, [tensor("all", texts)])["probabilities"], remote.predict(returns, table)
    )


def test_inputs_without_names_take_tensors_in_order_or_of_any_rank(protocol, echo):
    for inputs in (tensors({"c": [[1]], "b": [2], "a": [3]}), [tensor("image", [[[1], [2], [3]]])]):
        assert protocol.answer(echo, inputs)["values"].tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("datatype", DATATYPES)
def test_every_datatype_is_read(protocol, echo, datatype):
    row = {"BOOL": [True, False, True], "BYTES": ["-1", "2.5", "3e2"]}.get(datatype)
    row = row or {"I": [-128, 0, 127], "U": [0, 128, 255], "F": [-1.5, 0.25, 1024]}[datatype[0]]
    for raw in (True, False) if DATATYPES[datatype][1] else (True,):
        answer = protocol.answer(echo, [tensor("x", [row], datatype)], raw=raw)
        assert answer["values"].tolist() == [list(map(float, row))]


@raw_and_typed
def test_codes_and_truths_may_come_as_numbers(protocol, remote, name, raw):
    codes, hours = np.tile([2**60, 2**60 + 1, 2**60 + 2], 20), ["08:00:00", "18:30:00", "23:15:00"]
    texts = {"shop": codes.astype(str), "gift": ["true", "false", "", "true"] * 15, "hour": hours * 20}
    remote.train(name, texts | {"y": np.linspace(0, 1, 60)}, target="y", **TINY)
    numbers = texts | {"shop": codes, "gift": [1, 0, np.nan, 1] * 15}
    reply = protocol.infer(name, tensors(numbers), raw=raw)
    assert [each.name for each in protocol.call("ModelMetadata", name=name).inputs] == list(texts)
    assert_array_equal(outputs_of(reply)["values"], remote.predict(name, texts))
    assert not reply.parameters


def test_versions_and_aliases(protocol, remote, name, tmp_path):
    remote.save(constant(remote, unique_name(), 20), tmp_path / "second")
    remote.load(constant(remote, name, 10), tmp_path / "second")
    remote.promote(f"{name}@1", "canary")
    for network, wanted, number in [
        (name, "", 2),
        (name, "1", 1),
        (name, "canary", 1),
        (f"{name}@canary", "", 1),
    ]:
        reply = protocol.infer(network, [tensor("x", [0.0])], model_version=wanted)
        assert (reply.model_name, reply.model_version) == (name, str(number))
        assert outputs_of(reply)["values"] == 10 * number
        assert protocol.call("ModelReady", name=network, version=wanted).ready
        assert protocol.call("ModelMetadata", name=network, version=wanted).versions == ["1", "2"]
    remote.rollback(name)
    assert protocol.infer(name, [tensor("x", [0.0])]).model_version == "1"

    untrained = remote.create_network(unique_name(), "1,1").name
    for network, wanted in [(name, "3"), ("absent", ""), (untrained, "")]:
        assert not protocol.call("ModelReady", name=network, version=wanted).ready
    assert f"no {name}@3" in refusal(protocol.call, "ModelMetadata", name=name, version="3", code="NOT_FOUND")


def test_intervals(protocol, remote, trend):
    table = line(5)
    for parameter in ({"double_param": 0.5}, {"string_param": "0.5"}):
        answer = protocol.answer(trend, tensors(table), parameters={"interval": parameter})
        expected = remote.predictions(trend, table, interval=0.5)
        assert_array_equal(list(answer.values()), [expected.values, expected.lower, expected.upper])
    answer = protocol.answer(trend, tensors(table), "upper", "values")
    assert list(answer) == ["upper", "values"]
    assert_array_equal(answer["upper"], remote.predictions(trend, table, interval=0.9).upper)


def test_quantiles(protocol, remote, trend):
    table = line(5)
    for parameter, levels in (({"double_param": 0.8}, [0.8]), ({"string_param": "0.2, 0.7"}, [0.2, 0.7])):
        answer = protocol.answer(trend, tensors(table), parameters={"quantiles": parameter})
        assert_array_equal(answer["quantiles"], remote.predictions(trend, table, quantiles=levels).quantiles)
    usual = remote.predictions(trend, table, quantiles=[0.1, 0.5, 0.9]).quantiles
    assert_array_equal(protocol.answer(trend, tensors(table), "quantiles")["quantiles"], usual)


def test_several_targets_are_named(protocol, remote, name):
    remote.train(name, line(), target=["z", "y"], **TINY)
    answer = protocol.answer(name, [tensor("x", [1.0])])
    assert answer["names"].tolist() == ["z", "y"]
    assert_array_equal(answer["values"], remote.predict(name, {"x": [1.0]}))


def test_a_versions_own_threshold_picks_the_class(protocol, remote, returns):
    table = orders(50, seed=2)
    made = remote.threshold(returns, table, ["no", *["sí"] * 49], recall=1, promote=False).publication
    name = f"{returns}@{made.version}"
    labels = protocol.answer(returns, tensors(table), model_version=str(made.version))["label"].tolist()
    assert labels == remote.classify(name, table).labels
    remote.delete_version(returns, made.version)
    assert labels != remote.classify(returns, table).labels


def test_rules_pick_the_class(protocol, remote, returns):
    table, rules = (
        orders(50, seed=2),
        {"positive": {"string_param": "no"}, "threshold": {"double_param": 0.999}},
    )
    expected = remote.classify(returns, table, positive="no", threshold=0.999).labels
    assert protocol.answer(returns, tensors(table), parameters=rules)["label"].tolist() == expected
    assert expected != remote.classify(returns, table).labels

    scores = remote.predict(returns, table)
    sure = scores.max(axis=1) >= (least := np.median(scores.max(axis=1)))
    answer = protocol.answer(returns, tensors(table), parameters={"min_score": {"double_param": least}})
    assert_array_equal(answer["label"] != "", sure)
    assert_array_equal(answer["index"], np.where(sure, scores.argmax(axis=1), -1))
    assert_array_equal(answer["probability"], np.where(sure, scores.max(axis=1), np.nan))


def request_of(*raws, **changes):
    return {
        "inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 3]} | changes],
        "raw_input_contents": raws,
    }


GOOD = request_of(bytes(12))


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({}, "inputs: there are no tensors"),
        (request_of(bytes(11)), "inputs: tensor 'x' is FP32 of shape [1, 3], so it needs 12 bytes, not 11"),
        (request_of(contents={"fp64_contents": [1, 2, 3]}), "3 values in contents.fp32_contents, not 0"),
        (request_of(bytes(12), contents={"fp32_contents": [1, 2, 3]}), "use one of them"),
        (request_of(bytes(12), bytes(12)), "raw_input_contents: needs an entry for each of the 1 inputs"),
        (request_of(datatype="FP16"), "only in raw_input_contents"),
        (request_of(bytes(12), datatype="float"), "the datatype 'float'; use BOOL"),
        (request_of(bytes(12), shape=[-1, 3]), "the shape [-1, 3]; give its real size"),
        (request_of(bytes(4), shape=[]), "the shape []"),
        (request_of(b"", shape=[5, 0]), "the shape [5, 0]"),
        (request_of(bytes(8), shape=[1, 2]), "has 2 values, but the model takes 3"),
        (request_of(bytes(12), shape=[3]), "has 1 value, but the model takes 3"),
        (request_of(bytes(40_000), shape=[1, 10_000]), "10000 values, but the model takes 3"),
        (request_of(bytes(8), datatype="BYTES"), "needs 3 elements"),
        (request_of(bytes(16), datatype="BYTES"), "needs 3 elements"),
        (request_of(bytes(8) + b"\xff" * 4, datatype="BYTES"), "needs 3 elements"),
        (request_of(datatype="BYTES", contents={"bytes_contents": [b"\xff"] * 3}), "UTF-8"),
        (request_of(contents={"fp32_contents": [1, np.inf, 3]}), "row 1: 'inf' is not a finite number"),
        (GOOD | {"outputs": [{"name": "lower"}]}, "outputs: there is no 'lower'; this model gives 'values'"),
        (GOOD | {"outputs": [{"name": "values"}] * 2}, "twice"),
        (GOOD | {"outputs": [{"name": "values", "parameters": {"classification": {}}}]}, "not supported"),
        (GOOD | {"parameters": {"interval": {"string_param": "wide"}}}, "interval: must be a number"),
        (GOOD | {"parameters": {"interval": {"double_param": 0.9}}}, "interval: needs a regression model"),
        (
            GOOD | {"parameters": {"threshold": {"double_param": 0.9}}},
            "threshold: does not apply to this model",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_what_is_wrong(protocol, echo, fields, complaint):
    assert complaint in refusal(protocol.call, "ModelInfer", model_name=echo, **fields)


def test_a_bad_column_is_named(protocol, returns):
    good, json = tensors(orders(2)), {"parameters": {"content_type": {"string_param": "pd_json"}}}
    for inputs, complaint in [
        (good[1:], "there is no column 'plan'"),
        ([*good, good[0]], "two tensors are named 'plan'"),
        ([tensor("plan", ["pro"]), *good[1:]], "the same number of rows"),
        ([tensor("plan", [["a", "b"]] * 2), *good[1:]], "'plan' has 2 texts a row"),
        ([good[0] | json, *good[1:]], "not JSON"),
        (tensors(orders(2) | {"day": ["2024-01-01", "soon"]}), "row 2, column 'day': 'soon' is not a date"),
        (tensors(orders(2) | {"embedding": np.zeros((2, 5))}), "has 5 values instead of 4"),
    ]:
        assert complaint in refusal(protocol.infer, returns, inputs)


def test_limits_apply_before_a_tensor_is_read(protocol, remote, echo, name):
    wide = constant(remote, name, 0, inputs=2000)
    for network, fields, complaint in [
        (echo, request_of(b"", shape=[2**62, 3]), "the answer is too large"),
        (echo, {"inputs": [{}] * 20_001}, "too many tensors"),
        (wide, request_of(b"", shape=[5000, 2000], datatype="BYTES"), "too many values"),
        (wide, request_of(b"", shape=[100_000], datatype="BYTES"), "too many values"),
    ]:
        details = refusal(
            protocol.call, "ModelInfer", model_name=network, code="RESOURCE_EXHAUSTED", **fields
        )
        assert complaint in details


@st.composite
def odd_columns(draw):
    rows, columns = draw(st.integers(0, 10)), []
    for name in draw(st.lists(st.sampled_from([*orders(0), ""]), min_size=1, max_size=2, unique=True)):
        shape = (rows, *draw(st.sampled_from([(), (1,), (4,), (8,), (2, 2)])))
        texts = ["", "1", "1,234", "null", "[1, 2, 3, 4]", "[[1]]", '{"a": 1}', "1e999", "9" * 400]
        values = draw(st.sampled_from([*texts, True, -(2**63), 1e308, np.nan]))
        parameters = {"content_type": {"string_param": draw(st.sampled_from(["str", "pd_json"]))}}
        columns.append(tensor(name, np.full(shape, values)) | {"parameters": parameters})
    return rows, columns


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(odd_columns(), st.booleans(), st.booleans())
def test_odd_columns_are_answered_or_refused(protocol, returns, drawn, alone, raw):
    rows, columns = drawn
    inputs = {each["name"]: each for each in (columns if alone else tensors(orders(rows)) + columns)}
    status = status_of(lambda: protocol.infer(returns, list(inputs.values()), raw=raw))
    assert status in ("OK", "INVALID_ARGUMENT")

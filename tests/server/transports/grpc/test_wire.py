"""The RPCs as a caller in another language meets them."""

import dataclasses
import inspect
import json
import shutil
import subprocess

import grpc
import numpy as np
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.json_format import MessageToDict, ParseDict
from google.rpc import error_details_pb2
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from grpc_status import rpc_status

import nn_core.training.settings
from neurond import results
from neurond.cli.training import train
from neurond.protocol import wire
from neurond.settings import Settings
from neurond.v1 import resources_pb2, training_pb2
from neurond.v1 import service_pb2 as pb
from neurond_server.jobs.settings import core_options
from nn_core.automl.recipe import split_options
from support.samples import BITS, QUICK, TINY, XOR, constant, customers

SERVICE = pb.DESCRIPTOR.services_by_name["NetworkService"]


@pytest.fixture
def call(stub):
    """Call a method with requests written as JSON, and get its reply, or the list of them, as JSON."""

    def call(method, *requests):
        about = SERVICE.methods_by_name[method]
        messages = [ParseDict(each, getattr(pb, about.input_type.name)()) for each in requests]
        reply = getattr(stub, method)(iter(messages) if about.client_streaming else messages[0])
        return list(map(MessageToDict, reply)) if about.server_streaming else MessageToDict(reply)

    return call


@pytest.mark.parametrize("service", ["", SERVICE.full_name])
def test_health(channel, service):
    reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
    assert reply.status == reply.SERVING


def test_reflection(channel):
    database = ProtoReflectionDescriptorDatabase(channel)
    assert SERVICE.full_name in database.get_services()
    assert database.FindFileContainingSymbol(SERVICE.full_name).name == "neurond/v1/service.proto"


def test_reflection_v1_describes_every_service_that_it_lists(channel):
    v1 = "grpc.reflection.v1.ServerReflection"
    call = channel.stream_stream(
        f"/{v1}/ServerReflectionInfo",
        reflection_pb2.ServerReflectionRequest.SerializeToString,
        reflection_pb2.ServerReflectionResponse.FromString,
    )

    def ask(**question):
        (reply,) = call(iter([reflection_pb2.ServerReflectionRequest(**question)]))
        return reply

    names = [each.name for each in ask(list_services="").list_services_response.service]
    assert {SERVICE.full_name, v1, v1.replace("v1", "v1alpha")} <= set(names)
    for name in names:
        files = ask(file_containing_symbol=name).file_descriptor_response.file_descriptor_proto
        file = FileDescriptorProto.FromString(files[0])
        assert name in [f"{file.package}.{service.name}" for service in file.service]


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on PATH")
def test_xor_in_hand_typed_json(shared_server):
    def grpcurl(method, text):
        command = [
            "grpcurl",
            "-plaintext",
            "-d",
            text,
            shared_server.address,
            f"{SERVICE.full_name}/{method}",
        ]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    inputs = '"network": "typed", "inputs": {"rows": [[0,0], [0,1], [1,0], [1,1]]}'
    grpcurl("CreateNetwork", '{"name": "typed", "layers": "2,8:tanh,1:sigmoid"}')
    events = grpcurl(
        "Train", "{" + inputs + ', "targets": {"rows": [0,1,1,0]}, "settings": {"epochs": 5000}}'
    )
    assert "JOB_STATE_SUCCEEDED" in events
    rows = json.loads(grpcurl("Classify", "{" + inputs + "}"))["classifications"]["rows"]
    assert [row["index"] for row in rows] == XOR


def test_rows_as_objects(call, name):
    call(
        "Train",
        {"network": name, "inputs": {"rows": customers()}, "settings": {"target": ["churned"], **QUICK}},
    )
    question = {
        "network": name,
        "inputs": {"rows": [{"age": 50, "plan": "free"}, {"age": None, "plan": "new"}]},
    }
    answer = call("Classify", question | {"options": {"top_k": 1}})["classifications"]
    first = answer["rows"][0]
    assert (first["label"], first["index"], first["top"]) == ("yes", 1, ["yes"])
    assert first["probability"] == first["probabilities"][1]
    assert answer["unknown"] == {"plan": "1"}
    assert call("Predict", question)["predictions"]["rows"][0]["values"] == first["probabilities"]
    assert call("Evaluate", {"network": name, "inputs": {"rows": customers(9)}})["scores"]["rows"] == "9"


def test_a_cell_that_is_an_object_is_a_category_as_in_a_json_file(remote, call, name):
    rows = [{"a": {"c": index % 2, "b": [1]}, "y": index % 2} for index in range(40)]
    call("Train", {"network": name, "inputs": {"rows": rows}, "settings": {"target": ["y"], **TINY}})
    answer = remote.predictions(name, json.dumps(rows).encode())
    inline = call("Predict", {"network": name, "inputs": {"rows": rows}})["predictions"]["rows"]
    assert (answer.unknown, answer.values.tolist()) == ({}, [row["values"] for row in inline])


def test_streamed_replies_fit_a_default_client(remote, stub, name):
    remote.create_network(name, "1,100", weights=[(np.ones((100, 1)), np.zeros(100))])
    request = pb.PredictStreamRequest(network=name)
    wire.pack(np.arange(6000.0), request.inputs.columns.add().values)
    replies = list(stub.PredictStream(iter([request])))
    assert sum(reply.ByteSize() for reply in replies) > 4 << 20
    assert all(reply.predictions.rows[0].values[0] == reply.first_row for reply in replies)


@pytest.mark.parametrize(
    ("things", "key"), [("networks", "name"), ("versions", "number"), ("jobs", "id"), ("datasets", "id")]
)
def test_pages_add_up_to_the_whole_list(remote, call, name, things, key):
    for index in range(3):
        constant(remote, f"{name}.{index}", 0, 2)
        remote.train(f"{name}.0", BITS, [index + 0.5] * 4, epochs=1)
    method, scope = (
        f"List{things.title()}",
        {"network": f"{name}.0"} if things in ("versions", "jobs") else {},
    )
    whole = [each[key] for each in call(method, scope | {"page_size": 1000})[things]]
    pages = [call(method, scope | {"page_size": len(whole) // 2})]
    while token := pages[-1].get("nextPageToken"):
        pages.append(call(method, scope | {"page_size": len(whole) // 2, "page_token": token}))
    assert len(pages) > 1
    assert [each[key] for page in pages for each in page[things]] == whole


def test_a_watch_rejoins_after_an_event(remote, call, name):
    result = remote.train(constant(remote, name, 0, 2), BITS, XOR, epochs=3, report_epochs=1)
    events = call("WatchJob", {"job_id": result.job_id})
    assert [int(each["event"]["sequence"]) for each in events] == list(range(1, len(events) + 1))
    assert call("WatchJob", {"job_id": result.job_id, "after": 2}) == events[2:]


ROW = {"rows": [[0, 0]]}
INVALID = (StatusCode.INVALID_ARGUMENT, "INVALID_INPUT")


@pytest.mark.parametrize(
    ("method", "fields", "status", "field"),
    [
        ("GetNetwork", {"network": "absent"}, (StatusCode.NOT_FOUND, "NOT_FOUND"), "network"),
        ("DeleteVersion", {"version": 1}, (StatusCode.FAILED_PRECONDITION, "IN_USE"), "version"),
        ("RollbackAlias", {}, (StatusCode.FAILED_PRECONDITION, "NOT_READY"), "alias"),
        ("Load", {"chunk": "AAAA"}, (StatusCode.INVALID_ARGUMENT, "BAD_MODEL_FILE"), "chunk"),
        ("ListVersions", {"page_token": "x"}, INVALID, "page_token"),
        ("Predict", {}, INVALID, "inputs"),
        ("Predict", {"inputs": ROW | {"dataset": "d"}}, INVALID, "inputs"),
        ("Predict", {"inputs": {"rows": [{"a": 0, "b": 1}]}}, INVALID, "inputs"),
        ("Predict", {"inputs": {"rows": [[0, 0, 0]]}}, INVALID, "inputs"),
        ("Predict", {"inputs": {"rows": [[0, "abc"]]}}, INVALID, "inputs"),
        ("Predict", {"inputs": {"columns": [{"values": {"type": "int8", "shape": [2]}}]}}, INVALID, "inputs"),
        ("PredictStream", {"inputs": {"file": "AAAA"}}, INVALID, "inputs"),
        ("Evaluate", {"inputs": ROW}, INVALID, "targets"),
        ("Train", {"inputs": ROW, "settings": {"loss": "hinge"}}, INVALID, "loss"),
        ("Train", {"inputs": ROW, "targets": {"file": "AAAA"}}, INVALID, "targets"),
        ("Train", {"inputs": {"dataset": "absent"}}, (StatusCode.NOT_FOUND, "NOT_FOUND"), "dataset"),
    ],
)
def test_an_error_has_a_code_a_reason_and_a_field(remote, call, name, method, fields, status, field):
    with pytest.raises(grpc.RpcError) as caught:
        call(method, {"network": constant(remote, name, 0, 2)} | fields)
    info, request = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
    for detail in rpc_status.from_call(caught.value).details:
        assert detail.Unpack(info) or detail.Unpack(request)
    assert (caught.value.code(), info.reason) == status
    assert [each.field for each in request.field_violations] == [field]


def test_the_proto_the_client_the_core_and_the_cli_agree_on_settings():
    fields = training_pb2.Settings.DESCRIPTOR.fields_by_name
    assert set(Settings.__annotations__) == set(fields)
    assert set(fields) - set(inspect.signature(train).parameters) == {"columns", "class_weights"}  # singular
    samples = {"target": ["y"], "columns": {"a": "date"}, "class_weights": {"a": 1}, "hidden": [1]}
    samples |= {"members": 1, "text_width": 1}
    everything = {name: samples.get(name, field.default_value) for name, field in fields.items()}
    for_the_core = split_options(core_options(training_pb2.Settings(**everything)))[1]
    assert set(for_the_core) == {
        field.name for field in dataclasses.fields(nn_core.training.settings.Settings)
    }


@pytest.mark.parametrize("kind", ["Network", "Dataset", "Job", "Reading", "Progress", "Scores", "Training"])
def test_results_mirror_their_messages(kind):
    message = getattr(resources_pb2, kind, None) or getattr(training_pb2, kind)
    names = {field.name for field in dataclasses.fields(getattr(results, kind))}
    assert names == set(message.DESCRIPTOR.fields_by_name)

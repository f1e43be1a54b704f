"""Other servers' real clients. Their pins clash with ours and each other's, so each has its own Python."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from neurond import Client
from neurond_server.transports.open_inference import SERVICE
from support.interop import ADMIN, PREDICT, orders

TABLE, MATRIX = orders(12, seed=3), [[1.5, 2.0], [7.25, 0.5]]


@pytest.fixture
def run(guarded, remote, returns, trend, echo, tmp_path):
    def run(package, transport="grpc"):
        variable = f"{package.upper()}_PYTHON"
        if not os.environ.get(variable):
            pytest.skip(f"{variable} does not name a Python that has {package}")
        job = {"address": guarded.address, "url": guarded.url, "token": PREDICT, "transport": transport}
        with Client(guarded.address, token=ADMIN) as admin:
            for role, network in {"classifier": returns, "regressor": trend, "echo": echo}.items():
                remote.save(network, tmp_path / role)
                job[role] = f"{package}-{transport}-{role}"
                admin.load(job[role], tmp_path / role)
        job |= {"table": {name: column.tolist() for name, column in TABLE.items()}, "matrix": MATRIX}
        command = [os.environ[variable], "-I", Path(__file__).parent / f"clients/with_{package}.py"]
        done = subprocess.run(command, input=json.dumps(job), capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        report = json.loads(done.stdout)
        assert (report["server"], report["ready"]) == ([True, True, "neurond"], [True, False])
        return report

    return run


@pytest.fixture
def expected(remote, returns, trend):
    answer = remote.classify(returns, TABLE)
    return {
        "reply": ["call 7", "1"],
        "labels": answer.labels,
        "probabilities": answer.probabilities.tolist(),
        "lower": remote.predictions(trend, MATRIX, interval=0.5).lower.tolist(),
    }


def fields_that_they_lack(report):
    def fields(messages, scope=""):
        for message in messages:
            for each in message.field:
                yield f"{scope}{message.name}.{each.name}", each.number, each.type, each.label, each.type_name
            yield from fields(message.nested_type, f"{scope}{message.name}.")

    files = SERVICE.file.serialized_pb, bytes.fromhex(report["descriptors"])
    ours, theirs = (set(fields(FileDescriptorProto.FromString(file).message_type)) for file in files)
    return {name for name, *_ in ours - theirs}


def test_tritonclient(run, expected):
    report = run("tritonclient")
    assert {key: report[key] for key in expected} == expected
    assert report["echoes"] == [[[1, 2, 100]]] * 6
    assert report["failure"] == "StatusCode.NOT_FOUND"
    assert not fields_that_they_lack(report)


def test_tritonclient_over_http(run, expected):
    report = run("tritonclient", "http")
    assert {key: report[key] for key in expected} == expected
    assert report["mixed"] == [expected["labels"], expected["probabilities"]]
    assert report["echoes"] == [[[1, 2, 100]]] * 6
    assert report["failure"] == "404"


@pytest.mark.slow
def test_mlserver(run, expected, remote, trend):
    report = run("mlserver")
    frame = [
        [label, max(row)] for label, row in zip(expected["labels"], expected["probabilities"], strict=True)
    ]
    assert (
        report["raw"]
        == report["typed"]
        == expected | {"frame": frame, "values": remote.predict(trend, MATRIX).tolist()}
    )
    assert report["inputs"] == list(TABLE)
    assert fields_that_they_lack(report) <= {"InferParameter.double_param", "InferParameter.uint64_param"}

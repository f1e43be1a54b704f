"""Seeded fuzzing of model files and requests: each is either taken or refused cleanly.

They go to a real server, since a kernel that is given a bad index takes its process down.
FUZZ_ROUNDS and FUZZ_SEED ask for more, or for others.
"""

import copy
import json
import os
import random
from collections import Counter

import grpc
import numpy as np
import pytest
import safetensors.numpy
from google.protobuf.json_format import ParseDict
from google.protobuf.message_factory import GetMessageClass

from neurond import InvalidInputError, LimitError
from neurond.protocol import wire as packing
from neurond.v1 import service_pb2 as pb
from nn_core.model import file as modelfile
from support.operations import ROOT

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 100))
FILES = max((ROOT / "tests/fixtures").iterdir())
CASES = json.loads((FILES / "expected.json").read_text())
METHODS = pb.DESCRIPTOR.services_by_name["NetworkService"].methods

INTEGERS = [0, 1, 2, 3, 4, 5, 8, -1, 1000, 2**31 - 1, -(2**31)]
NUMBERS = [*INTEGERS, 0.5, -0.5, 1e-300, 1e300]
NAMES = [*CASES, "plain@1", "plain@0", "a@b@c", "live", "species", "island", "2,1", "2,2:softmax,1"]
WORDS = ["number", "category", "date", "vector", "classification", "regression", *packing.TYPES]
TEXTS = [*NAMES, *WORDS, "", "\0", "é" * 5000, "../x", "9" * 30, "nan"]
BYTES = [
    b"",
    bytes(8),
    bytes(16),
    b"1,2\n",
    b"PAR1",
    b"\x1f\x8b",
    b"PK\3\4",
    b"\x93NUMPY",
    b"[{",
    b"\xff\xfe",
]


@pytest.fixture
def chance():
    return random.Random(os.environ.get("FUZZ_SEED", "0"))


def scrambled(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(min(len(data), chance.choice([16, 2000, 10**6])) + 1)
        data[start : start + chance.choice([0, 1, 1, 8, 10**6])] = chance.randbytes(
            chance.choice([0, 1, 1, 8])
        )
    return bytes(data)


def alter(node, chance):
    """Change one thing, somewhere within a JSON object or array."""
    key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
    value, roll = node[key], chance.random()
    if isinstance(value, dict | list) and value and roll < 0.85:
        alter(value, chance)
    elif roll < 0.1 or roll > 0.95:
        del node[key]
    elif isinstance(value, list):
        node[key] = chance.choice([value * 2, value[::-1], value[1:], []])
    elif type(value) in (int, float) and roll < 0.8:
        node[key] = chance.choice([value + 1, value - 1, -value, 2 * value, *NUMBERS])
    else:
        node[key] = chance.choice([None, True, False, [], {}, 2**64, "array1", *NUMBERS, *TEXTS])


def restructured(path, chance):
    """A file whose checksum is right, and whose parts may no longer fit."""
    with safetensors.safe_open(path, "numpy") as file:
        envelope, arrays = json.loads(file.metadata()["neurond"]), safetensors.numpy.load_file(path)
    if chance.random() < 0.8:
        alter(envelope["model"], chance)
    else:
        array = arrays[name := chance.choice(sorted(arrays))]
        shapes = [array[1:], array[:0], array[None], array.ravel(), np.concatenate([array, array])]
        values = [array[::-1], 0 * array, np.full_like(array, 3e38), array.astype("f8"), array.astype("i4")]
        arrays[name] = np.ascontiguousarray(chance.choice(shapes + values))
    envelope["checksum"] = modelfile._checksum(envelope["model"], arrays)
    return safetensors.numpy.save(arrays, {"neurond": json.dumps(envelope)})


@pytest.mark.slow
@pytest.mark.parametrize("kind", CASES)
def test_model_files(tight, caller, kind, chance, tmp_path):
    outcomes, file = Counter(), tmp_path / "model"
    for _ in range(ROUNDS):
        if chance.random() < 0.75:
            file.write_bytes(restructured(FILES / f"{kind}.safetensors", chance))
        else:
            original = FILES / f"{kind}.{chance.choice(['safetensors', 'json'])}"
            file.write_bytes(scrambled(original.read_bytes(), chance))
        try:
            version = caller.load("net", file).version
            assert np.isfinite(caller.predict(f"net@{version}", CASES[kind]["rows"])).all()
            outcomes["answered"] += 1
        except (InvalidInputError, LimitError):
            outcomes["refused"] += 1
    assert outcomes["answered"] and outcomes["refused"] and tight.process.poll() is None


def fill(message, chance, depth=0):
    """Set some fields to values of the right type and of doubtful sense."""
    for field in message.DESCRIPTOR.fields:
        if depth > 5 or chance.random() > max(0.1, min(0.6, 1.5 / len(message.DESCRIPTOR.fields))):
            continue
        held = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            key, value = chance.choice(TEXTS), field.message_type.fields_by_name["value"]
            if value.message_type:
                fill(held[key], chance, depth + 1)
            else:
                held[key] = scalar(value, chance)
        elif field.is_repeated and field.message_type:
            for _ in range(chance.randint(1, 3)):
                fill(held.add(), chance, depth + 1)
        elif field.is_repeated:
            held.extend(scalar(field, chance) for _ in range(chance.randint(1, 3)))
        elif field.message_type:
            fill(held, chance, depth + 1)
        else:
            setattr(message, field.name, scalar(field, chance))


def scalar(field, chance):
    floats = [*NUMBERS, float("nan"), float("inf")]
    pools = {field.TYPE_STRING: TEXTS, field.TYPE_BYTES: BYTES, field.TYPE_BOOL: [True, False]}
    pools |= {field.TYPE_DOUBLE: floats, field.TYPE_FLOAT: floats, field.TYPE_INT64: [*INTEGERS, 2**63 - 1]}
    return chance.choice(pools.get(field.type, INTEGERS))


def request_for(method, chance):
    """Half begin as a request that would succeed, so that they get past the first checks."""
    request = GetMessageClass(method.input_type)()
    if "network" in method.input_type.fields_by_name and chance.random() < 0.7:
        request.network = chance.choice(list(CASES))
    if (
        "inputs" in method.input_type.fields_by_name
        and getattr(request, "network", "")
        and chance.random() < 0.5
    ):
        alter(rows := copy.deepcopy(CASES[request.network]["rows"]), chance)
        ParseDict({"rows": rows}, request.inputs)
    fill(request, chance)
    data = request.SerializeToString()
    return scrambled(data, chance) if chance.random() < 0.2 else data


@pytest.mark.slow
def test_requests(tight, caller, wire, chance):
    logged = len(tight.events("internal error"))
    for kind in CASES:
        caller.load(kind, FILES / f"{kind}.safetensors")
    answering = [each for each in METHODS if "inputs" in each.input_type.fields_by_name]
    others = [each for each in METHODS if each.name != "DeleteNetwork"]
    for _ in range(8 * ROUNDS):
        method = chance.choice(chance.choice([answering, others]))
        requests = [request_for(method, chance) for _ in range(chance.choice([0, 1, 1, 1, 1, 1, 2]))]
        call = wire.stream_stream(f"/neurond.v1.NetworkService/{method.name}")(iter(requests), timeout=120)
        try:
            for reply in call:
                if (
                    method.name == "Train"
                    and (news := pb.TrainResponse.FromString(reply)).event.progress.rows
                ):
                    caller.watch(news.job_id).cancel()  # it may have been asked for a billion epochs
        except grpc.RpcError as error:
            unclean = ("UNKNOWN", "INTERNAL", "UNAVAILABLE", "DEADLINE_EXCEEDED")
            assert error.code().name not in unclean, (
                method.name,
                requests,
                tight.events("internal error")[-1:],
            )
    assert tight.events("internal error")[logged:] == []

"""A bare client of the Open Inference Protocol, and rows to send with it."""

import struct

import numpy as np
from google.protobuf.message_factory import GetMessageClass

from neurond_server.transports.open_inference import SERVICE

ADMIN, PREDICT = "the-admin-token-for-tests", "the-predict-token-for-tests"

# Each datatype's letter for `struct`, and its field of typed contents.
DATATYPES = {
    "BOOL": ("?", "bool_contents"),
    "INT8": ("b", "int_contents"),
    "INT16": ("h", "int_contents"),
    "INT32": ("i", "int_contents"),
    "INT64": ("q", "int64_contents"),
    "UINT8": ("B", "uint_contents"),
    "UINT16": ("H", "uint_contents"),
    "UINT32": ("I", "uint_contents"),
    "UINT64": ("Q", "uint64_contents"),
    "FP16": ("e", None),
    "FP32": ("f", "fp32_contents"),
    "FP64": ("d", "fp64_contents"),
    "BYTES": (None, "bytes_contents"),
}


def orders(count, seed=0):
    random = np.random.default_rng(seed)
    return {
        "plan": random.choice(["free", "pro", "größer"], count),
        "price": random.uniform(0, 100, count).round(2),
        "gift": random.random(count) < 0.5,
        "day": (np.datetime64("2024-01-01") + random.integers(0, 300, count)).astype(str),
        "embedding": random.normal(size=(count, 4)),
    }


def tensor(name, values, datatype=None):
    array = np.asarray(values)
    datatype = datatype or {"b": "BOOL", "i": "INT64", "f": "FP64", "U": "BYTES"}[array.dtype.kind]
    elements = array.ravel().tolist()
    elements = [each.encode() for each in elements] if datatype == "BYTES" else elements
    return {"name": name, "datatype": datatype, "shape": array.shape, "elements": elements}


def tensors(table):
    return [tensor(name, values) for name, values in table.items()]


def _packed(datatype, elements):
    if datatype == "BYTES":
        return b"".join(struct.pack("<I", len(each)) + each for each in elements)
    return struct.pack(f"<{len(elements)}{DATATYPES[datatype][0]}", *elements)


def _unpacked(datatype, data):
    if datatype != "BYTES":
        return [value for (value,) in struct.iter_unpack(f"<{DATATYPES[datatype][0]}", data)]
    elements = []
    while data:
        end = 4 + struct.unpack_from("<I", data)[0]
        elements.append(data[4:end])
        data = data[end:]
    return elements


def outputs_of(reply):
    outputs = {}
    for index, output in enumerate(reply.outputs):
        if reply.raw_output_contents:
            elements = _unpacked(output.datatype, reply.raw_output_contents[index])
        else:
            elements = list(getattr(output.contents, DATATYPES[output.datatype][1]))
        elements = [each.decode() for each in elements] if output.datatype == "BYTES" else elements
        outputs[output.name] = np.reshape(elements, output.shape)
    return outputs


class Protocol:
    def __init__(self, channel, token=""):
        self._channel, self._metadata = channel, [("authorization", f"Bearer {token}")] if token else []

    def call(self, rpc, **fields):
        method = SERVICE.methods_by_name[rpc]
        request = GetMessageClass(method.input_type)(**fields).SerializeToString()
        send = self._channel.unary_unary(f"/{SERVICE.full_name}/{rpc}")
        return GetMessageClass(method.output_type).FromString(send(request, metadata=self._metadata))

    def infer(self, network, inputs, *outputs, raw=True, **fields):
        described = [{key: each[key] for key in each if key != "elements"} for each in inputs]
        if raw:
            fields["raw_input_contents"] = [_packed(each["datatype"], each["elements"]) for each in inputs]
        else:
            for description, each in zip(described, inputs, strict=True):
                description["contents"] = {DATATYPES[each["datatype"]][1]: each["elements"]}
        wanted = [{"name": name} for name in outputs]
        return self.call("ModelInfer", model_name=network, inputs=described, outputs=wanted, **fields)

    def answer(self, *arguments, **named):
        return outputs_of(self.infer(*arguments, **named))

"""Reads a job as JSON, does it with tritonclient, and prints what came back."""

import json
import sys
from functools import partial

import ml_dtypes
import numpy as np
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, triton_to_np_dtype

job = json.load(sys.stdin)
is_http = job["transport"] == "http"
if is_http:
    triton = tritonclient.http
    client = triton.InferenceServerClient(job["url"].removeprefix("http://"))
else:
    triton = tritonclient.grpc
    client = triton.InferenceServerClient(job["address"], channel_args=[("grpc.enable_http_proxy", 0)])
headers = {"authorization": f"Bearer {job['token']}"}
infer = partial(client.infer, headers=headers)


def field(message, name):
    return message[name] if is_http else getattr(message, name)


def tensor(name, array, **options):
    given = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return given.set_data_from_numpy(array, **options)


about = client.get_model_metadata(job["classifier"], headers=headers)
datatypes = {field(each, "name"): field(each, "datatype") for each in field(about, "inputs")}
arrays = {name: np.array(job["table"][name], triton_to_np_dtype(kind)) for name, kind in datatypes.items()}
columns = [tensor(name, array) for name, array in arrays.items()]
classified = infer(job["classifier"], columns, model_version="live", request_id="call 7")
bounded = infer(
    job["regressor"],
    [tensor("INPUT0", np.array(job["matrix"]))],
    outputs=[triton.InferRequestedOutput("lower")],
    parameters={"interval": 0.5},
)
echoes = [
    infer(job["echo"], [tensor("x", np.array([[1, 2, 100]], dtype))]).as_numpy("values").tolist()
    for dtype in (np.int8, np.uint64, np.float16, ml_dtypes.bfloat16, np.float32, object)
]
try:
    infer("absent", columns)
except InferenceServerException as error:
    failure = error.status()

report = {
    "server": [
        client.is_server_live(),
        client.is_server_ready(),
        field(client.get_server_metadata(headers), "name"),
    ],
    "ready": [client.is_model_ready(job["classifier"], version, headers) for version in ("1", "2")],
    "reply": [field(classified.get_response(), name) for name in ("id", "model_version")],
    "labels": [label.decode() for label in classified.as_numpy("label")],
    "probabilities": classified.as_numpy("probabilities").tolist(),
    "lower": bounded.as_numpy("lower").tolist(),
    "echoes": echoes,
    "failure": failure,
    "descriptors": tritonclient.grpc.service_pb2.DESCRIPTOR.serialized_pb.hex(),
}
if is_http:  # some tensors as JSON and some as bytes, in each direction, and compressed
    mixed = infer(
        job["classifier"],
        [
            tensor(name, array, binary_data=index % 2 == 1)
            for index, (name, array) in enumerate(arrays.items())
        ],
        outputs=[triton.InferRequestedOutput("label", False), triton.InferRequestedOutput("probabilities")],
        request_compression_algorithm="gzip",
    )
    report["mixed"] = [mixed.get_output("label")["data"], mixed.as_numpy("probabilities").tolist()]
json.dump(report, sys.stdout)

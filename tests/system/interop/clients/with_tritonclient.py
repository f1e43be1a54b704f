"""Reads a job as JSON, does it with tritonclient, and prints what came back."""

import json
import sys
from functools import partial

import ml_dtypes
import numpy as np
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, triton_to_np_dtype

job = json.load(sys.stdin)
client = triton.InferenceServerClient(job["address"], channel_args=[("grpc.enable_http_proxy", 0)])
headers = {"authorization": f"Bearer {job['token']}"}
infer = partial(client.infer, headers=headers)


def tensor(name, array):
    return triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)


about = client.get_model_metadata(job["classifier"], headers=headers)
columns = [
    tensor(each.name, np.array(job["table"][each.name], triton_to_np_dtype(each.datatype)))
    for each in about.inputs
]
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
    "server": [client.is_server_live(), client.is_server_ready(), client.get_server_metadata(headers).name],
    "ready": [client.is_model_ready(job["classifier"], version, headers) for version in ("1", "2")],
    "reply": [classified.get_response().id, classified.get_response().model_version],
    "labels": [label.decode() for label in classified.as_numpy("label")],
    "probabilities": classified.as_numpy("probabilities").tolist(),
    "lower": bounded.as_numpy("lower").tolist(),
    "echoes": echoes,
    "failure": failure,
    "descriptors": triton.service_pb2.DESCRIPTOR.serialized_pb.hex(),
}
json.dump(report, sys.stdout)

"""Reads a job as JSON, does it with MLServer's stubs and codecs, and prints what came back."""

import json
import sys

import grpc
import numpy as np
import pandas as pd
from mlserver.codecs import NumpyCodec, NumpyRequestCodec, PandasCodec, StringCodec
from mlserver.grpc import converters, dataplane_pb2, dataplane_pb2_grpc
from mlserver.types import Parameters, RequestOutput

job = json.load(sys.stdin)
channel = grpc.insecure_channel(job["address"], [("grpc.enable_http_proxy", 0)])
stub = dataplane_pb2_grpc.GRPCInferenceServiceStub(channel)
token = [("authorization", f"Bearer {job['token']}")]


def infer(network, request, raw):
    message = converters.ModelInferRequestConverter.from_types(request, network, use_raw=raw)
    return converters.ModelInferResponseConverter.to_types(stub.ModelInfer(message, metadata=token))


def answers(raw):
    frame = pd.DataFrame(job["table"]).astype({"plan": object, "day": object})
    decoded = PandasCodec.decode_response(infer(job["classifier"], PandasCodec.encode_request(frame), raw))

    request = PandasCodec.encode_request(frame)
    request.id, request.outputs = "call 7", [RequestOutput(name="probabilities"), RequestOutput(name="label")]
    classified = infer(job["classifier"], request, raw)

    request = NumpyRequestCodec.encode_request(np.array(job["matrix"]))
    values = NumpyRequestCodec.decode_response(infer(job["regressor"], request, raw))
    request = NumpyRequestCodec.encode_request(np.array(job["matrix"]))  # sending it raw emptied it
    request.outputs, request.parameters = [RequestOutput(name="lower")], Parameters(interval="0.5")
    return {
        "frame": [[label.decode(), probability] for label, _, probability in decoded.values],
        "values": values.tolist(),
        "reply": [classified.id, classified.model_version],
        "labels": StringCodec.decode_output(classified.outputs[1]),
        "probabilities": NumpyCodec.decode_output(classified.outputs[0]).tolist(),
        "lower": NumpyRequestCodec.decode_response(infer(job["regressor"], request, raw)).tolist(),
    }


about = stub.ModelMetadata(dataplane_pb2.ModelMetadataRequest(name=job["classifier"]), metadata=token)
report = {
    "server": [
        stub.ServerLive(dataplane_pb2.ServerLiveRequest()).live,
        stub.ServerReady(dataplane_pb2.ServerReadyRequest()).ready,
        stub.ServerMetadata(dataplane_pb2.ServerMetadataRequest(), metadata=token).name,
    ],
    "ready": [
        stub.ModelReady(
            dataplane_pb2.ModelReadyRequest(name=job["classifier"], version=version), metadata=token
        ).ready
        for version in ("1", "2")
    ],
    "inputs": [each.name for each in converters.ModelMetadataResponseConverter.to_types(about).inputs],
    "raw": answers(raw=True),
    "typed": answers(raw=False),
    "descriptors": dataplane_pb2.DESCRIPTOR.serialized_pb.hex(),
}
json.dump(report, sys.stdout)

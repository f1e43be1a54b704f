"""The Open Inference Protocol (KServe v2), for clients that were written for other model servers."""

from neurond_server.transports.open_inference.inference_pb2 import DESCRIPTOR
from neurond_server.transports.open_inference.service import InferenceService

__all__ = ["SERVICE", "InferenceService"]

SERVICE = DESCRIPTOR.services_by_name["GRPCInferenceService"]

"""The bodies of a REST inference, to and from the messages of the gRPC form.

A body is JSON. With Triton's binary tensor extension, the bytes of some tensors follow it, in their order.
"""

from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias

import msgspec

from neurond_server.common.errors import blaming
from neurond_server.common.limits import LIMITS
from neurond_server.transports.open_inference import inference_pb2 as pb
from neurond_server.transports.open_inference import tensors
from neurond_server.web.json_values import decode, encode
from nn_core.errors import InputError, quoted

_Integer: TypeAlias = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_Parameters: TypeAlias = dict[str, Any] | None

_FOR_BINARY = "if tensors follow it, give its length as Inference-Header-Content-Length"
_PARAMETER_FIELDS = {bool: "bool_param", int: "int64_param", float: "double_param", str: "string_param"}


class _Output(msgspec.Struct):
    name: str
    parameters: _Parameters = None


class _Input(msgspec.Struct):
    name: str
    datatype: str
    shape: list[_Integer]
    data: list[Any] | None = None
    parameters: _Parameters = None


class _Request(msgspec.Struct):
    inputs: list[_Input]
    outputs: list[_Output] | None = None
    id: str | None = None
    parameters: _Parameters = None


def read_request(body: bytes, json_length: str) -> pb.ModelInferRequest:
    """A request whose tensors are all raw. `json_length` is the header that says where the JSON ends."""
    if json_length and not (json_length.isascii() and json_length.isdecimal() and len(json_length) < 12):
        raise InputError(f"Inference-Header-Content-Length must be a number, not {quoted(json_length)}")
    end = int(json_length) if json_length else len(body)
    try:
        given = msgspec.convert(decode(body[:end], _FOR_BINARY), _Request)
    except msgspec.ValidationError as error:
        raise InputError(f"the body is not an inference request: {error}") from None
    LIMITS.check("columns", len(given.inputs), "the request has too many tensors")
    request = pb.ModelInferRequest(id=given.id or "")
    _set_parameters(request, given.parameters)
    for output in given.outputs or ():
        _set_parameters(request.outputs.add(name=output.name), output.parameters)
    with blaming("inputs"):
        for each in given.inputs:
            tensor = request.inputs.add(name=each.name, datatype=each.datatype, shape=each.shape)
            _set_parameters(tensor, each.parameters)
            size = (each.parameters or {}).get("binary_data_size")
            if each.data is not None and size is None:
                request.raw_input_contents.append(tensors.raw_of(tensor, each.data))
            elif each.data is None and type(size) is int and size >= 0:
                request.raw_input_contents.append(body[end : (end := end + size)])
            else:
                raise InputError(f"tensor {quoted(each.name)} needs either data or a binary_data_size")
        if end != len(body):
            raise InputError(f"the JSON and the binary_data_sizes add up to {end:,} bytes, not {len(body):,}")
    return request


def write_reply(reply: pb.ModelInferResponse, request: pb.ModelInferRequest) -> tuple[bytes, bytes | None]:
    """The JSON, and the bytes of the outputs that were asked for as binary, if any was."""
    asked = {output.name: _values(output.parameters) for output in request.outputs}
    by_default = _values(request.parameters).get("binary_data_output")
    outputs, binary = [], []
    for output, raw in zip(reply.outputs, reply.raw_output_contents, strict=True):
        parameters = _values(output.parameters)
        fields: dict[str, Any] = {"name": output.name, "datatype": output.datatype, "shape": output.shape[:]}
        if asked.get(output.name, {}).get("binary_data", by_default):
            binary.append(raw)
            parameters["binary_data_size"] = len(raw)
        else:
            fields["data"] = tensors.values_of(output, raw)
        outputs.append(fields | ({"parameters": parameters} if parameters else {}))
    head = {"model_name": reply.model_name, "model_version": reply.model_version, "id": reply.id}
    body = encode(head | {"parameters": _values(reply.parameters), "outputs": outputs})
    return body, b"".join(binary) if binary else None


def _set_parameters(message: Any, parameters: _Parameters) -> None:
    for name, value in (parameters or {}).items():
        if isinstance(value, list) and set(map(type, value)) <= {int, float}:  # such as quantiles' levels
            value = ",".join(map(str, value))
        elif type(value) is int and abs(value) >= 2**63:
            value = str(value)
        if field := _PARAMETER_FIELDS.get(type(value)):  # any other is null, or some client's own
            setattr(message.parameters[name], field, value)


def _values(parameters: Mapping[str, pb.InferParameter]) -> dict[str, Any]:
    return {name: value for name, each in parameters.items() for _, value in each.ListFields()}

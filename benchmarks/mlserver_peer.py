"""MLServer with scikit-learn. Its pins clash with the other peers', so it runs from its own venv."""

import json
import runpy
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from benchmarks.processes import free_port, running, thread_limits

INFER = "/inference.GRPCInferenceService/ModelInfer"


@contextmanager
def serve(venv: Path, folder: Path, models: Mapping[str, Any]) -> Iterator[str]:
    """Serve as it does fastest: one process, one BLAS thread, no logs and no metrics. Yields the address."""
    for name, model in models.items():
        (folder / name).mkdir(parents=True)
        joblib.dump(model, folder / name / "model.joblib")
        description = {"name": name, "implementation": "mlserver_sklearn.SKLearnModel"}
        (folder / name / "model-settings.json").write_text(json.dumps(description))
    grpc_port, http_port = free_port(), free_port()
    settings = {"host": "127.0.0.1", "grpc_port": grpc_port, "http_port": http_port}
    settings |= {"parallel_workers": 0, "debug": False, "metrics_endpoint": None}
    (folder / "settings.json").write_text(json.dumps(settings))

    def ready(_: str) -> bool:  # it logs nothing
        return all(_is_ready(http_port, name) for name in models)

    command = [venv.absolute() / "bin" / "mlserver", "start", folder]
    with running(command, folder / "mlserver.log", ready, **thread_limits(1)):
        yield f"127.0.0.1:{grpc_port}"


def _is_ready(port: int, model: str) -> bool:
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", f"/v2/models/{model}/ready")
        return connection.getresponse().status == HTTPStatus.OK
    return False


class Messages:
    """The Open Inference Protocol's messages, from the stubs that MLServer ships."""

    def __init__(self, venv: Path) -> None:
        (path,) = venv.glob("lib/*/site-packages/mlserver/grpc/dataplane_pb2.py")
        self._types = runpy.run_path(str(path))

    def matrix(self, model: str, x: np.ndarray, *, raw: bool) -> bytes:
        tensor = {"name": "x", "datatype": "FP32", "shape": x.shape}
        if raw:
            return self._request(model, inputs=[tensor], raw_input_contents=[x.tobytes()])
        return self._request(model, inputs=[tensor | {"contents": {"fp32_contents": x.ravel().tolist()}}])

    def record(self, model: str, record: Mapping[str, str | float]) -> bytes:
        def column(name: str, value: str | float) -> dict[str, Any]:
            if isinstance(value, str):
                text = {"contents": {"bytes_contents": [value.encode()]}, "parameters": _content_type("str")}
                return {"name": name, "shape": [1], "datatype": "BYTES", **text}
            return {"name": name, "shape": [1], "datatype": "FP64", "contents": {"fp64_contents": [value]}}

        columns = [column(name, value) for name, value in record.items()]
        return self._request(model, inputs=columns, parameters=_content_type("pd"))

    def probabilities(self, reply: bytes) -> np.ndarray:
        message = self._types["ModelInferResponse"].FromString(reply)
        (output,), raw = message.outputs, message.raw_output_contents
        listed = [*output.contents.fp32_contents, *output.contents.fp64_contents]
        return np.reshape(np.frombuffer(raw[0], np.float32) if raw else listed, output.shape)

    def _request(self, model: str, **fields: Any) -> bytes:
        request = self._types["ModelInferRequest"](
            model_name=model, outputs=[{"name": "predict_proba"}], **fields
        )
        return bytes(request.SerializeToString())


def _content_type(name: str) -> dict[str, Any]:
    return {"content_type": {"string_param": name}}

"""Predictions over gRPC beside an empty echo and MLServer, and in process beside ONNX Runtime."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import pandas as pd
from sklearn import compose, impute, neural_network, pipeline, preprocessing

import nn_core
from benchmarks import load, mlserver_peer, onnx_peer
from benchmarks.harness import (
    THREAD_COUNTS,
    Figure,
    Options,
    against,
    fastest,
    heading,
    interleave,
    note,
    row,
)
from benchmarks.load import Call
from benchmarks.processes import authorization, free_port, neurond_server, running
from benchmarks.shapes import SHAPES
from benchmarks.trainers import sklearn_classifier
from neurond import Client
from neurond.protocol import wire
from neurond.v1 import service_pb2 as pb

SHAPE, BULK_ROWS, ADULT_TARGET = SHAPES["table"], 10_000, "income"
SERVICE = "/neurond.v1.NetworkService/"


class Bench:
    """The servers, all holding the same weights, and a method for each case."""

    def __init__(self, options: Options, stack: ExitStack, adult: pd.DataFrame | None) -> None:
        self.options, self.adult_rows, self.seconds = options, adult, 0.2 if options.quick else 1.0
        self.x = SHAPE.data()[0][:BULK_ROWS]
        self.model = nn_core.create(SHAPE.layers, weights=SHAPE.weights_by_neuron())
        addresses = {"neurond": stack.enter_context(neurond_server(options.scratch))}
        self.metadata = authorization()  # every side is sent it, so that it costs the client the same
        self.client = stack.enter_context(Client(addresses["neurond"]))
        self.client.create_network("table", SHAPE.layers, weights=SHAPE.weights_by_neuron())
        addresses["echo"] = stack.enter_context(echo_server(options.scratch))
        if options.mlserver:
            models = {"table": sklearn_classifier(SHAPE)}
            models |= {} if adult is None else {"adult": adult_pipeline(adult)}
            server = mlserver_peer.serve(options.mlserver, options.scratch / "mlserver", models)
            addresses["MLServer"] = stack.enter_context(server)
            self.messages = mlserver_peer.Messages(options.mlserver)
        direct = [("grpc.enable_http_proxy", 0)]
        self.channels = {
            side: stack.enter_context(grpc.insecure_channel(address, direct))
            for side, address in addresses.items()
        }

    def one_row(self) -> None:
        calls = self._matrix_calls(1) | {"Python client": partial(self.client.predict, "table", self.x[:1])}
        figures = self._measure(load.microseconds, calls)
        report("One row, p50 in µs", figures, {"echo": {"most": 1.2}, "MLServer": {}, "Python client": {}})

    def in_flight(self) -> None:
        figures = self._measure(load.crowded_rate, self._matrix_calls(1))
        report(f"{load.IN_FLIGHT} in flight, calls/s", figures, {"echo": {}, "MLServer": {"least": 2.5}})

    def stream(self, merge: bool = False) -> None:
        request = pb.PredictStreamRequest(
            network="table", inputs=packed(self.x[:1]), predict={"packed": True}, merge_replies=merge
        )
        sides = {side: partial(load.crowded_rate, call) for side, call in self._matrix_calls(1).items()}
        for side, method in (("neurond", SERVICE + "PredictStream"), ("echo", "/Echo/Stream")):
            call = Call(self.channels[side].stream_stream(method), request.SerializeToString(), self.metadata)
            sides[side] = partial(load.streamed_rate, call)
        figures = self._measure(lambda press, seconds: press(seconds), sides)
        case = f"Single rows streamed, {'replies merged' if merge else 'a reply each'}, rows/s"
        report(case, figures, {"echo": {}, "MLServer": {"least": 5}})

    def bulk(self) -> None:
        figures = self._measure(partial(load.rate, rows=BULK_ROWS), self._matrix_calls(BULK_ROWS))
        report(f"{BULK_ROWS:,} rows a call, rows/s", figures, {"echo": {}, "MLServer": {"least": 4}})

    def in_process(self) -> None:
        for x in (self.x[:1], self.x):
            calls = {str(count): partial(onnx_peer.predictor(SHAPE, count), x) for count in THREAD_COUNTS}
            threads = fastest({count: partial(load.rate, call, 0.1) for count, call in calls.items()})
            self._check(calls[threads]())
            peer = f"ONNX Runtime ({threads})"
            sides = {"neurond": partial(self.model.predict, x), peer: calls[threads]}
            figures = self._measure(lambda call, seconds, x=x: load.rate(call, seconds / 2, len(x)), sides)
            report(f"In process, {len(x):,} at a time, rows/s", figures, {peer: {"least": 1}})

    def adult(self) -> None:
        if self.adult_rows is None:
            return row("One raw row of adult", "skipped: it needs --data", "", "", "", "")
        self.client.train("adult", self.adult_rows, target=ADULT_TARGET, epochs=3)
        records = self.adult_rows.drop(columns=ADULT_TARGET).dropna().head(100).to_dict("records")
        calls = [self._record_calls(record) for record in records]
        if "MLServer" in self.channels:
            ours = [unpacked(each["neurond"]()).argmax() for each in calls]
            theirs = [self.messages.probabilities(each["MLServer"]()).argmax() for each in calls]
            assert np.mean(np.equal(ours, theirs)) >= 0.85, "the two adult models disagree"
        figures = self._measure(load.microseconds, calls[0])
        return report(
            "One raw row of adult, p50 in µs", figures, {"echo": {"most": 1.4}, "MLServer": {"most": 0.2}}
        )

    def while_training(self) -> None:
        p99 = partial(load.microseconds, self._matrix_calls(1)["neurond"], 2 * self.seconds, 99)

        def busy() -> float:
            job = self.client.start_training("busy", self.x, self.x[:, 0] * self.x[:, 1], epochs=10**6)
            try:
                next(progress for progress in job if progress.rows)
                return p99()
            finally:
                job.cancel()
                job.result()

        figures = interleave({"idle": p99, "neurond": busy}, min(self.options.rounds, 3))
        report("One row while training, p99 in µs", figures, {"idle": {"most": 3}})

    def _calls(self, request: pb.PredictRequest) -> dict[str, Call]:
        methods = {"neurond": SERVICE + "Predict", "echo": "/Echo/Call"}
        return {
            side: Call(self.channels[side].unary_unary(method), request.SerializeToString(), self.metadata)
            for side, method in methods.items()
        }

    def _matrix_calls(self, rows: int) -> dict[str, Any]:
        x = self.x[:rows]
        calls = self._calls(pb.PredictRequest(network="table", inputs=packed(x), options={"packed": True}))
        self._check(unpacked(calls["neurond"]()))
        if "MLServer" in self.channels:
            forms = {
                str(raw): self._infer(self.messages.matrix("table", x, raw=raw)) for raw in (True, False)
            }
            calls["MLServer"] = forms[
                fastest({raw: partial(load.rate, call, 0.1) for raw, call in forms.items()})
            ]
            self._check(self.messages.probabilities(calls["MLServer"]()))
        return calls

    def _record_calls(self, record: Any) -> dict[str, Call]:
        request = pb.PredictRequest(network="adult", options={"packed": True})
        request.inputs.rows.add().struct_value.update(record)
        calls = self._calls(request)
        if "MLServer" in self.channels:
            calls["MLServer"] = self._infer(self.messages.record("adult", record))
        return calls

    def _infer(self, request: bytes) -> Call:
        return Call(self.channels["MLServer"].unary_unary(mlserver_peer.INFER), request, self.metadata)

    def _check(self, answers: np.ndarray) -> None:
        np.testing.assert_allclose(answers, self.model.predict(self.x[: len(answers)]), atol=1e-4)

    def _measure(self, press: Callable[..., float], calls: Mapping[str, Any]) -> dict[str, Figure]:
        sides = {side: partial(press, call, self.seconds) for side, call in calls.items()}
        return interleave(sides, self.options.rounds)


CASES: dict[str, Callable[[Bench], None]] = {
    "one-row": Bench.one_row,
    "in-flight": Bench.in_flight,
    "stream": Bench.stream,
    "merged-stream": partial(Bench.stream, merge=True),
    "bulk": Bench.bulk,
    "in-process": Bench.in_process,
    "adult": Bench.adult,
    "while-training": Bench.while_training,
}


def report(case: str, figures: Mapping[str, Figure], targets: Mapping[str, Mapping[str, float]]) -> None:
    ours = figures["neurond"]
    for side in [side for side in targets if side in figures] or [""]:
        ratio = against(ours.median / figures[side].median, **targets[side]) if side else ("", "")
        row(case, ours, side, figures.get(side, ""), *ratio)


def packed(x: np.ndarray) -> Any:
    table = pb.PredictRequest().inputs
    wire.pack(x, table.columns.add().values)
    return table


def unpacked(reply: bytes) -> np.ndarray:
    return wire.unpack(pb.PredictResponse.FromString(reply).predictions.values)


@contextmanager
def echo_server(scratch: Path) -> Iterator[str]:
    address, script = f"127.0.0.1:{free_port()}", Path(__file__).with_name("echo.py")
    with running([sys.executable, "-P", script, address], scratch / "echo.log", lambda log: "serving" in log):
        yield address


def adult_pipeline(table: pd.DataFrame) -> Any:
    x = table.drop(columns=ADULT_TARGET)
    numbers = list(x.select_dtypes("number"))
    encoder = compose.make_column_transformer(
        (pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), numbers),
        remainder=preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    network = neural_network.MLPClassifier((128, 128), tol=1, n_iter_no_change=2, random_state=0)
    return pipeline.make_pipeline(encoder, network).fit(x, table[ADULT_TARGET])


def run(options: Options) -> None:
    names = options.chosen(CASES)
    adult = pd.read_csv(options.data / "adult/train.csv.gz") if options.data and "adult" in names else None
    with ExitStack() as stack:
        bench = Bench(options, stack, adult)
        heading("Case", "neurond", "Beside", "Its figure", "neurond over it", "Target")
        for name in names:
            CASES[name](bench)
    note(
        f"The network is {SHAPE.layers}; the sides' answers were checked to agree. Requests are "
        "sent as ready-made bytes, from the same cores; only the Python client's figure includes making "
        f"them. MLServer cannot stream scikit-learn's answers, so there it has {load.IN_FLIGHT} in flight."
        + " MLServer was skipped: it needs --mlserver."
        * (not options.mlserver)
    )

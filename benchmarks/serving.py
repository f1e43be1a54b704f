"""Predictions over HTTP and gRPC, beside CatBoost behind FastAPI, an empty echo and ONNX Runtime."""

import json
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import grpc
import numpy as np

import nn_core
from benchmarks import load, onnx_peer, served_tables
from benchmarks.h2load import IN_FLIGHT, Load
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
from benchmarks.processes import authorization, free_port, neurond_server, running, thread_limits
from benchmarks.served_tables import ServedTable
from benchmarks.shapes import SHAPES
from neurond import Client
from neurond.protocol import wire
from neurond.v1 import service_pb2 as pb

SHAPE, BULK_ROWS, CHECKED_ROWS = SHAPES["table"], 10_000, 50
SERVICE, PEER = "/neurond.v1.NetworkService/", "CatBoost"


class Bench:
    """The servers, and a method for each case. A side has a server for each number of processes."""

    def __init__(self, options: Options, stack: ExitStack) -> None:
        self.options, self.stack, self.seconds = options, stack, 0.2 if options.quick else 0.5
        self.models = (options.models or options.scratch).resolve() / ("quick" if options.quick else "full")
        self.models.mkdir(parents=True, exist_ok=True)
        self.servers = {count: self._start_neurond(count) for count in THREAD_COUNTS}
        self.address = self.servers[max(THREAD_COUNTS)][0]
        self.client, self.authorization = stack.enter_context(Client(self.address)), authorization()
        self.x = SHAPE.data()[0][:BULK_ROWS]
        self.model = nn_core.create(SHAPE.layers, weights=SHAPE.weights_by_neuron())
        self.client.create_network("table", SHAPE.layers, weights=SHAPE.weights_by_neuron())

    def adult(self) -> None:
        if self.options.data:
            self._one_row(served_tables.adult(self.options.data, self.options.quick))
        else:
            row("adult", "skipped: it needs --data", "", "", "", "")

    def tickets(self) -> None:
        self._one_row(served_tables.tickets(self.options.quick))

    def stream(self) -> None:
        for merge, replies in ((False, "a reply each"), (True, "replies merged")):
            request = pb.PredictStreamRequest(
                network="table", inputs=packed(self.x[:1]), predict={"packed": True}, merge_replies=merge
            )
            calls = {
                "neurond": self._call(self.address, SERVICE + "PredictStream", request, "stream_stream"),
                "echo": self._call(self.echo, "/Echo/Stream", request, "stream_stream"),
            }
            report(
                f"Single rows streamed, {replies}, rows/s", self._measure(load.streamed_rate, calls), "echo"
            )

    def bulk(self) -> None:
        figures = self._measure(partial(load.rate, rows=BULK_ROWS), self._matrix_calls(BULK_ROWS))
        report(f"{BULK_ROWS:,} rows a call, rows/s", figures, "echo")

    def in_process(self) -> None:
        for x in (self.x[:1], self.x):
            calls = {str(count): partial(onnx_peer.predictor(SHAPE, count), x) for count in THREAD_COUNTS}
            threads = fastest({count: partial(load.rate, call, 0.1) for count, call in calls.items()})
            self._check(calls[threads]())
            peer = f"ONNX Runtime ({threads})"
            sides = {"neurond": partial(self.model.predict, x), peer: calls[threads]}
            figures = self._measure(partial(load.rate, rows=len(x)), sides)
            report(f"In process, {len(x):,} at a time, rows/s", figures, peer, least=1)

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
        report("One row while training, p99 in µs", figures, "idle", most=3)

    @cached_property
    def echo(self) -> str:
        address, script = f"127.0.0.1:{free_port()}", Path(__file__).with_name("echo.py")
        log = self.options.scratch / "echo.log"
        self.stack.enter_context(
            running([sys.executable, "-P", script, address], log, lambda log: "serving" in log)
        )
        return address

    def _one_row(self, table: ServedTable) -> None:
        table.load_into(self.client, self.models)
        records = table.records(CHECKED_ROWS)
        request = pb.ClassifyRequest(network=table.name)
        request.inputs.rows.add().struct_value.update(records[0])
        with ExitStack() as peers:
            sides = self._loads(table, request, peers)
            crowded = self._at_best(sides, Load.calls_per_second, lambda rate: rate)
            alone = self._at_best(sides, Load.microseconds, lambda time: -time)
        for transport, least, most in (("HTTP", 5, 0.5), ("gRPC", 2, None)):
            case = f"{table.name} over {transport}"
            report(f"{case}, {IN_FLIGHT} in flight, calls/s", crowded, PEER, transport, least=least)
            report(f"{case}, one in flight, p50 in µs", alone, PEER, transport, most=most)
        caller = self.stack.enter_context(Client(self.address, token=self.authorization.split()[1]))
        calls = {
            "neurond": partial(caller.classify, table.name, records[:1]),
            "echo": self._call(self.echo, "/Echo/Call", request),
        }
        figures = self._measure(load.microseconds, calls)
        report(f"{table.name} through the Python client, p50 in µs", figures, "echo", most=1.4)

    def _loads(
        self, table: ServedTable, request: pb.ClassifyRequest, peers: ExitStack
    ) -> dict[str, dict[int, Load]]:
        """Each side's load for each number of processes, once its answers have been checked."""
        records = table.records(CHECKED_ROWS)
        sides = {side: dict[int, Load]() for side in ("HTTP", "gRPC", PEER)}
        expected = self.client.classify(table.name, records)
        make = partial(Load, authorization=self.authorization, scratch=self.options.scratch)
        bodies = [json.dumps({"rows": [record]}).encode() for record in records]
        for count, (address, http) in self.servers.items():
            urls = {
                "HTTP": f"http://{http}/v1/networks/{table.name}/classify",
                PEER: self._start_peer(table.catboost_model(self.models), count, peers),
            }
            for side, url in urls.items():
                replies = [self._post(url, body) for body in bodies]
                answers = [json.loads(reply)["rows"][0] for reply in replies]
                if side == PEER:
                    agreement = np.mean([each["label"] for each in answers] == np.array(expected.labels))
                    assert agreement >= 0.6, "the two models disagree"
                else:
                    assert [each["probability"] for each in answers] == list(
                        expected.probabilities.max(axis=1)
                    )
                sides[side][count] = make(url, bodies[0], replies[0])
            reply = self._call(address, SERVICE + "Classify", request)()
            (answer,) = pb.ClassifyResponse.FromString(reply).classifications.rows
            assert answer.probabilities == list(expected.probabilities[0])
            url = f"http://{address}{SERVICE}Classify"
            sides["gRPC"][count] = make(url, request.SerializeToString(), reply, is_grpc=True)
        return sides

    def _at_best(
        self,
        sides: Mapping[str, Mapping[int, Load]],
        press: Callable[[Load, float], float],
        merit: Callable[[float], float],
    ) -> dict[str, Figure]:
        """Each side's figure, with the number of processes that a short trial finds best for it."""
        best = {}
        for side, loads in sides.items():
            trials = {
                count: lambda each=each: merit(press(each, self.seconds / 2)) for count, each in loads.items()
            }
            best[side] = fastest(trials)
        figures = self._measure(press, {side: sides[side][count] for side, count in best.items()})
        return {side: Figure(figure.samples, f" ({best[side]})") for side, figure in figures.items()}

    def _start_neurond(self, processes: int) -> tuple[str, str]:
        """Its gRPC and HTTP addresses."""
        http = f"127.0.0.1:{free_port()}"
        server = neurond_server(self.options.scratch, "--http", http, "--processes", str(processes))
        return self.stack.enter_context(server), http

    def _start_peer(self, model: Path, processes: int, stack: ExitStack) -> str:
        """Its URL."""
        port, script = free_port(), Path(__file__).with_name("catboost_peer.py")
        command = [sys.executable, "-P", str(script), str(port)]
        env = {"PEER_MODEL": str(model), "PEER_AUTHORIZATION": self.authorization, **thread_limits(1)}
        for index in range(processes):
            log = self.options.scratch / f"peer-{port}-{index}.log"
            stack.enter_context(running(command, log, lambda log: "startup complete" in log, **env))
        return f"http://127.0.0.1:{port}/classify"

    def _post(self, url: str, body: bytes) -> bytes:
        request = Request(
            url, body, {"authorization": self.authorization, "content-type": "application/json"}
        )
        with build_opener(ProxyHandler({})).open(request) as response:
            return bytes(response.read())

    def _call(self, address: str, method: str, request: Any, kind: str = "unary_unary") -> load.Call:
        """Every side is sent the token, so that it costs the client the same."""
        channel = self.stack.enter_context(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))
        return load.Call(getattr(channel, kind)(method), request.SerializeToString(), self.authorization)

    def _matrix_calls(self, rows: int) -> dict[str, load.Call]:
        request = pb.PredictRequest(network="table", inputs=packed(self.x[:rows]), options={"packed": True})
        call = self._call(self.address, SERVICE + "Predict", request)
        self._check(wire.unpack(pb.PredictResponse.FromString(call()).predictions.values))
        return {"neurond": call, "echo": self._call(self.echo, "/Echo/Call", request)}

    def _check(self, answers: np.ndarray) -> None:
        np.testing.assert_allclose(answers, self.model.predict(self.x[: len(answers)]), atol=1e-4)

    def _measure(self, press: Callable[..., float], calls: Mapping[str, Any]) -> dict[str, Figure]:
        sides = {side: partial(press, call, self.seconds) for side, call in calls.items()}
        return interleave(sides, self.options.rounds)


CASES: dict[str, Callable[[Bench], None]] = {
    "adult": Bench.adult,
    "tickets": Bench.tickets,
    "stream": Bench.stream,
    "bulk": Bench.bulk,
    "in-process": Bench.in_process,
    "while-training": Bench.while_training,
}


def report(
    case: str, figures: Mapping[str, Figure], other: str, ours: str = "neurond", **target: float | None
) -> None:
    row(
        case,
        figures[ours],
        other,
        figures[other],
        *against(figures[ours].median / figures[other].median, **target),
    )


def packed(x: np.ndarray) -> Any:
    table = pb.PredictRequest().inputs
    wire.pack(x, table.columns.add().values)
    return table


def run(options: Options) -> None:
    names = options.chosen(CASES)
    with ExitStack() as stack:
        bench = Bench(options, stack)
        heading("Case", "neurond", "Beside", "Its figure", "neurond over it", "Target")
        for name in names:
            CASES[name](bench)
    note(
        "In brackets is a side's best number of processes or threads. The load runs on the same cores, and "
        f"the answers were checked. The cases that name no table use the network {SHAPE.layers}."
    )

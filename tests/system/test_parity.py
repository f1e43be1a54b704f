"""gRPC, HTTP and the CLI give the same answers, to the last bit, and the same errors."""

import json
import random
import sys
from functools import partial
from typing import NamedTuple

import grpc
import pytest
from google.rpc.error_details_pb2 import BadRequest, ErrorInfo
from grpc_status import rpc_status

from neurond.cli import main
from neurond.v1 import service_pb2 as pb
from support.samples import TINY, as_csv, customers, line, rows_of, unique_name

CUSTOMERS = [{"plan": row["plan"], "age": row["age"]} for row in customers(6, seed=1)]
CUSTOMERS += [{"plan": "größer", "age": None}]
POINTS = [{"x": 1.5, "z": 2.0}, {"x": 9.25, "z": 0.5}]
FLAGS = {"top_k": "--top", "quantiles": "--quantile"}


class Refusal(NamedTuple):
    reason: str
    field: str
    message: str


@pytest.fixture(scope="module")
def networks(remote):
    return {
        "classifier": remote.train(unique_name(), customers(), target="churned", **TINY).network,
        "regressor": remote.train(unique_name(), rows_of(line()), target="y", **TINY).network,
        "untrained": remote.create_network(unique_name(), "2,1").name,
    }


@pytest.fixture
def cli(shared_server, monkeypatch, capsys, tmp_path):
    """Runs a command in this process, and gives its status, output and errors. FILE holds `rows`."""
    for name, value in {
        "NEUROND_SERVER": shared_server.address,
        "GRPC_VERBOSITY": "NONE",
        "OPENBLAS_NUM_THREADS": "1",
    }.items():
        monkeypatch.setenv(name, value)  # the last two, so that what `main` sets is undone

    def run(*words, rows=CUSTOMERS, options=()):
        (file := tmp_path / "rows.csv").write_bytes(as_csv(rows))
        words = [str(file) if word == "FILE" else word for word in words]
        for name, value in dict(options).items():
            flag = FLAGS.get(name, "--" + name.replace("_", "-"))
            words += [f"{flag}={each}" for each in (value if isinstance(value, list) else [value])]
        monkeypatch.setattr(sys, "argv", ["neurond", *words])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


def over_grpc(stub, verb, network, rows, options):
    request = getattr(pb, f"{verb.title()}Request")(network=network, options=options)
    for row in rows:
        request.inputs.rows.add().struct_value.update(row)
    reply = getattr(stub, verb.title())(request)
    return reply.predictions if verb == "predict" else reply.classifications


def over_http(web, verb, network, rows, options):
    """As JSON with the options in the body, and as CSV with them in the query."""
    path = f"/v1/networks/{network}/{verb}"
    return web.post(path, json={"rows": rows, **options}), web.post(
        path, content=as_csv(rows), params=options
    )


def grpc_refusal(call):
    with pytest.raises(grpc.RpcError) as raised:
        call()
    status, info, bad = rpc_status.from_call(raised.value), ErrorInfo(), BadRequest()
    for detail in status.details:
        detail.Unpack(info) or detail.Unpack(bad)
    return Refusal(info.reason, "".join(each.field for each in bad.field_violations), status.message)


def http_refusal(response):
    error = response.json()
    return response.status_code, Refusal(error["reason"], error["field"], error["error"])


def assert_says(outcome, refusal):
    """The CLI names the field as its option or argument, and then gives the same problem and remedy."""
    code, out, err = outcome
    assert (code, out) == (1, "")
    assert refusal.message.removeprefix(f"{refusal.field}: ") in " ".join(err.split())


def values_in(message, index):
    """What gRPC's reply holds for a row, under the keys that the other two use."""
    row = message.rows[index]
    if message.DESCRIPTOR.name == "Classifications":
        values = {key: getattr(row, key) if row.HasField(key) else None for key in ("label", "probability")}
        values |= {f"label_{rank}": label for rank, label in enumerate(row.top[1:], 2)}
    else:
        values = dict(zip(message.names, row.values, strict=True))
        values |= {"y_lower": row.lower[0], "y_upper": row.upper[0]} if row.lower else {}
        values |= {f"y_q{level}": value for level, value in zip(message.levels, row.quantiles, strict=True)}
    for each in message.explanations[index : index + 1]:
        values |= {"explained": each.output, "typical": each.typical, "rest": each.rest}
    return values


@pytest.mark.parametrize(
    ("verb", "network", "options"),
    [
        ("classify", "classifier", {}),
        ("classify", "classifier", {"top_k": 2, "reasons": 2}),
        ("classify", "classifier", {"positive": "no", "threshold": 0.2}),
        ("classify", "classifier", {"min_score": 0.7}),
        ("predict", "classifier", {"reasons": 1, "explain": "no"}),
        ("predict", "regressor", {}),
        ("predict", "regressor", {"interval": 0.8, "quantiles": [0.1, 0.9], "reasons": 1}),
    ],
)
def test_the_same_answers(stub, web, cli, networks, verb, network, options):
    rows, network = POINTS if network == "regressor" else CUSTOMERS, networks[network]
    message = over_grpc(stub, verb, network, rows, options)
    from_json, from_csv = (each.json() for each in over_http(web, verb, network, rows, options))
    printed = cli(verb, network, "FILE", "--json", rows=rows, options=options)[1]
    assert from_json == from_csv
    assert from_json["rows"] == list(map(json.loads, printed.splitlines())) and len(from_json["rows"]) == len(
        rows
    )
    for index, row in enumerate(from_json["rows"]):
        assert values_in(message, index).items() <= row.items()
    assert from_json["version"] == message.version
    for counts in ("unknown", "missing", "out_of_range"):
        assert from_json.get(counts, {}) == dict(getattr(message, counts))
    as_table = web.post(
        f"/v1/networks/{network}/{verb}", json=rows, params=options, headers={"accept": "text/csv"}
    )
    assert as_table.text == cli(verb, network, "FILE", rows=rows, options=options)[1]


@pytest.mark.slow
def test_odd_rows_and_options_get_the_same_answer_or_the_same_error(stub, web, networks):
    chance, outcomes = random.Random(0), set()
    cells = [
        None,
        True,
        0,
        -1.5,
        31,
        2**53,
        1e308,
        "",
        "31",
        " pro",
        "é\0",
        "NA",
        [],
        [1],
        [[1], "a"],
        {"a": 1},
    ]
    options = {"top_k": [-1, 0, 9], "min_score": [-1, 0.6, 2], "reasons": [-1, 1, 99], "explain": ["no", ""]}
    for _ in range(120):
        rows = [dict(chance.choice(CUSTOMERS)) for _ in range(chance.randint(1, 3))]
        chance.choice(rows)[chance.choice(["plan", "age", "AGE", "other", ""])] = chance.choice(cells)
        chosen = {name: chance.choice(values) for name, values in options.items() if chance.random() < 0.15}
        response = web.post(f"/v1/networks/{networks['classifier']}/classify", json={"rows": rows, **chosen})
        call = partial(over_grpc, stub, "classify", networks["classifier"], rows, chosen)
        outcomes.add(response.status_code)
        if response.is_success:
            message = call()
            for index, row in enumerate(response.json()["rows"]):
                assert values_in(message, index).items() <= row.items(), (rows, chosen)
        else:
            assert http_refusal(response) == (400, grpc_refusal(call)), (rows, chosen)
    assert outcomes == {200, 400}


def test_the_same_scores(stub, web, cli, networks):
    rows, network = customers(50, seed=2), networks["classifier"]
    scores = stub.Evaluate(iter([pb.EvaluateRequest(network=network, inputs={"file": as_csv(rows)})])).scores
    answered = web.post(f"/v1/networks/{network}/evaluate", json={"rows": rows}).json()["scores"]
    printed = json.loads(cli("evaluate", network, "FILE", "--json", rows=rows)[1])
    for name in ("accuracy", "log_loss", "auc"):
        assert getattr(scores, name) == answered[name] == printed[name]


@pytest.mark.parametrize(
    ("verb", "network", "rows", "options", "status", "field"),
    [
        ("classify", "absent", CUSTOMERS, {}, 404, "network"),
        ("classify", "{classifier}@9", CUSTOMERS, {}, 404, "network"),
        ("predict", "{untrained}", POINTS, {}, 409, "network"),
        ("classify", "{classifier}", [{"plan": "pro", "age": "old"}], {}, 400, "inputs"),
        ("classify", "{classifier}", [{"age": 31, "plain": "pro"}], {}, 400, "inputs"),
        ("classify", "{classifier}", CUSTOMERS, {"positive": "maybe", "threshold": 0.5}, 400, "positive"),
        ("classify", "{classifier}", CUSTOMERS, {"explain": "yes"}, 400, "explain"),
        ("predict", "{regressor}", POINTS, {"interval": 1.5}, 400, "interval"),
        ("predict", "{regressor}", POINTS, {"quantiles": [2]}, 400, "quantiles"),
    ],
)
def test_the_same_errors_in_predicting(stub, web, cli, networks, verb, network, rows, options, status, field):
    network = network.format_map(networks)
    refusal = grpc_refusal(lambda: over_grpc(stub, verb, network, rows, options))
    assert refusal.field == field
    assert list(map(http_refusal, over_http(web, verb, network, rows, options))) == [(status, refusal)] * 2
    assert_says(cli(verb, network, "FILE", rows=rows, options=options), refusal)


def test_the_same_errors_in_managing(stub, web, cli, networks, name):
    live, table = networks["classifier"], as_csv(CUSTOMERS)
    train = pb.TrainRequest(network=name, inputs={"file": table}, settings={"target": ["gone"]})
    for call, method, path, status, words in [
        (
            lambda: list(stub.Train(train)),
            "POST",
            f"{name}/train?target=gone&wait",
            400,
            f"train {name} FILE --target gone",
        ),
        (
            lambda: stub.Load(iter([pb.LoadRequest(network=name, chunk=table)])),
            "POST",
            f"{name}/load",
            400,
            f"load {name} FILE",
        ),
        (
            lambda: stub.SetAlias(pb.SetAliasRequest(network=f"{live}@9")),
            "POST",
            f"{live}/versions/9/promote",
            404,
            f"promote {live}@9",
        ),
        (
            lambda: stub.RollbackAlias(pb.RollbackAliasRequest(network=live)),
            "POST",
            f"{live}/rollback",
            409,
            f"rollback {live}",
        ),
        (
            lambda: stub.DeleteVersion(pb.DeleteVersionRequest(network=live, version=1)),
            "DELETE",
            f"{live}/versions/1",
            409,
            f"rm {live}@1 --yes",
        ),
    ]:
        refusal = grpc_refusal(call)
        response = web.request(method, f"/v1/networks/{path}", content=table if "FILE" in words else None)
        assert http_refusal(response) == (status, refusal)
        assert_says(cli(*words.split()), refusal)

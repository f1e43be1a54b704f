"""Which calls are logged, what an entry holds, and who may read it."""

import io

import grpc
import numpy as np
import pytest

from neurond import AccessError, Client, Files, InvalidInputError
from neurond.v1.service_pb2 import ClassifyRequest
from neurond_server.rows.texts import as_ids
from support.interop import Protocol, tensors
from support.logs import cases, exported, logging
from support.samples import TINY, as_csv, columns_of


def test_every_kind_of_call_is_logged_with_its_row_and_answer(remote, logged):
    rows = [row | {"note": f'a "{row["id"]}",\nb'} for row in cases(40)[0]]
    labels = [*remote.classify(logged, rows[:1]).labels, *remote.classify(logged, rows[1:10]).labels]
    labels += remote.classify(logged, as_csv(rows[10:30])).labels
    labels += remote.classify(logged, columns_of(rows[30:]), keep=["id"]).labels
    remote.classify(logged, [{"plan": "pro", "age": 3}])
    remote.classify(logged, [{"plan": "pro", "age": 3, "id": None}, {"plan": "pro", "age": 3, "id": " "}])
    remote.evaluate(logged, [row | {"churned": "no"} for row in rows])

    entries = sorted(exported(remote, logged), key=lambda entry: int(entry["id"]))
    assert [{key: entry[key] for key in rows[0]} for entry in entries] == [
        {key: str(cell) for key, cell in row.items()} for row in rows
    ]
    assert [entry["logged_label"] for entry in entries] == labels
    log = remote.get_network(logged).log
    assert (log.predictions, log.without_id, log.dropped) == (40, 3, 0)
    outputs = [list(map(float, entry["logged_outputs"].split())) for entry in entries]
    assert np.allclose(outputs, remote.predict(logged, rows))


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("predictions", {"quantiles": [0.5]}),
        ("predictions", {"interval": 0.9}),
        ("classify", {"positive": "maybe"}),
        ("classify", {"threshold": 50}),
        ("classify", {"top_k": -1}),
    ],
)
def test_a_call_refused_for_its_options_is_neither_logged_nor_watched(remote, logged, method, options):
    rows = cases(100)[0]
    remote.classify(logged, rows[:1])
    for sent in rows[1:2], rows[2:], as_csv(rows[2:]):  # in a batch, alone, and as a stream
        with pytest.raises(InvalidInputError):
            getattr(remote, method)(logged, sent, **options)
    assert len(exported(remote, logged)) == 1 and remote.monitor(logged).rows == 1


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([17, 17.0, "17", " 17 ", "17.0"], ["17"] * 5),
        (["007", "a-B", 2**70, str(2**70)], ["007", "a-B", str(2**70), str(2**70)]),
        (np.array([2**63 - 1, -5]), [str(2**63 - 1), "-5"]),
        (
            np.array([123456789012345.0, 1.5, np.nan, 2.0**53, 1e20]),
            ["123456789012345", "1.5", None, None, None],
        ),
        ([None, "", "NaN", 2.0**60, "1.23457E+17", "12e345"], [None] * 5 + ["12e345"]),
    ],
)
def test_ids_have_one_spelling_and_are_never_rounded(cells, expected):
    assert as_ids(cells).to_pylist() == expected


def test_rows_mean_the_same_in_the_log_however_they_were_written(remote, name):
    days = [f"2024-03-{day:02}" for day in range(1, 29)] * 2
    table = {"day": days, "price": np.arange(56) * 1.5, "units": np.arange(56) % 9 * 2.5}
    remote.train(name, table, target="units", **TINY)
    remote.set_log(name, id_column="ref", days=1)
    remote.predict(name, Files(io.BytesIO(b"REF;Price;day\n1;1.234,5;02/03/2024\n"), date_order="dmy"))
    remote.predict(name, [{"ref": 2, "price": 1234.5, "day": "2024-03-02"}])
    remote.record_outcomes(name, b"ref;units\n1;2,5\n2;2,5\n")
    assert exported(remote, name, everything=False) == [
        {"ref": ref, "day": "2024-03-02", "price": "1234.5", "units": "2.5"} for ref in "12"
    ]


def test_an_export_holds_no_formulas(remote, logged):
    remote.classify(logged, [{"id": "=1+1", "plan": "@x", "age": -3, "+key": 1}])
    (entry,) = exported(remote, logged)
    assert (entry["id"], entry["plan"], entry["age"], entry["'+key"]) == ("'=1+1", "'@x", "-3", "1")


def test_an_export_reads_back_as_it_was_sent(remote, name):
    ids = [f"+44 {number}" for number in range(80)]
    table = {"ref": ids, "place": ["@home", "@work"] * 40, "test": ["-ve", "+ve"] * 40}
    remote.train(name, table, target="test", columns={"ref": "ignored"}, **TINY)
    remote.set_log(name, id_column="ref", days=1)
    remote.classify(name, table)
    remote.record_outcomes(name, table)
    remote.export_log(name, file := io.BytesIO())
    assert b"'-ve" in (export := file.getvalue())
    assert remote.evaluate(name, export) == remote.evaluate(name, table)
    assert remote.record_outcomes(name, export).matched == 80
    assert remote.train(name, export, promote=True).details.classes == ["+ve", "-ve"]
    assert not remote.classify(name, table).unknown


def test_the_ids_can_be_renamed_but_not_become_another_logged_column(remote, logged):
    remote.classify(logged, cases(3)[0])
    with pytest.raises(InvalidInputError, match="hold 'Age' beside their ids"):
        remote.set_log(logged, id_column="Age")
    remote.set_log(logged, id_column="ref")
    assert [entry["ref"] for entry in exported(remote, logged)] == ["0", "1", "2"]


def test_a_predict_only_token_is_logged_but_cannot_read_the_log(closed_server, model):
    token = (closed_server.home / "predict.token").read_text()
    with (
        Client(closed_server.address, home=closed_server.home) as admin,
        Client(closed_server.address, token=token) as caller,
    ):
        caller.classify(name := logging(admin, model), cases(2)[0])
        assert len(exported(admin, name)) == 2
        for call in (exported, Client.delete_log, lambda client, name: client.evaluate(name, logged=True)):
            with pytest.raises(AccessError):
                call(caller, name)


def test_open_inference_is_logged_and_unwatched_calls_are_not(remote, stub, channel, logged):
    table = columns_of(cases(12)[0]) | {"id": [2**62 + number for number in range(12)]}
    Protocol(channel).infer(logged, tensors(table))
    with pytest.raises(grpc.RpcError, match="must be a probability"):
        Protocol(channel).infer(logged, tensors(table), parameters={"threshold": {"int64_param": 50}})
    request = ClassifyRequest(network=logged, options={"unwatched": True})
    request.inputs.rows.add().struct_value.update({"id": 1, "plan": "pro", "age": 40})
    stub.Classify(request)
    assert [int(entry["id"]) for entry in exported(remote, logged)] == table["id"]

"""What callers of a served version rely on: replies that fit, and inputs that keep their meaning."""

import grpc
import pytest

from neurond.v1 import service_pb2 as pb
from neurond.v1.data_pb2 import Table
from support.operations import X, Y

QUICK = {"hidden": [2], "members": 1, "epochs": 1}


def test_replies_with_long_labels_fit_a_default_client(remote, stub, name):
    remote.train(name, X[:, :1], ["ab"[int(x > 0)] * 100 for x in X[:, 0]], **QUICK)
    request = pb.PredictStreamRequest(network=name, inputs=Table(file=b"1\n" * 30_000), classify={"top_k": 2})
    assert sum(len(reply.classifications.rows) for reply in stub.PredictStream(iter([request]))) == 30_000


def test_uploaded_objects_do_not_bind_by_position(remote, stub, name):
    remote.create_network(name, "2,1", weights=[([[1, 10]], [0])])
    table = Table()
    table.rows.add().struct_value.update({"width": 1, "height": 2})
    dataset = stub.UploadDataset(iter([pb.UploadDatasetRequest(table=table)])).dataset
    for inputs in (table, Table(dataset=dataset.id)):
        with pytest.raises(grpc.RpcError, match="send each row as an array"):
            stub.Predict(pb.PredictRequest(network=name, inputs=inputs))


def test_names_may_replace_a_bare_matrix_only_if_nothing_was_learned_from_it(remote, name):
    columns, names = dict(zip("abcd", X.T, strict=True)), (name, f"{name}-trained")
    for each in names:
        remote.create_network(each, "4,1")
        remote.reset(each)
    remote.train(names[1], X, Y, epochs=1)
    first, retrained = (remote.train(each, columns, Y, epochs=1) for each in names)
    assert first.live and "it needs the column 'a'" in retrained.held_back
    assert len(remote.predict(names[1], [{"embedding": [1, 2, 3, 4]}])) == 1

"""Quantiles, counts and several yes/no targets, from a file to each way of asking for answers."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from neurond.v1 import data_pb2, service_pb2
from support.core import sales, symptoms
from support.samples import unique_name

QUICK = "--members 2 --hidden 16 --epochs 10"


@pytest.fixture(scope="module")
def seller(remote):
    table, y, _ = sales(1500)
    return remote.train(unique_name(), table | {"spent": y}, target="spent", hidden=[16], epochs=5).network


def test_quantiles_are_the_same_by_every_way(run, remote, stub, seller):
    table = sales(20, seed=1)[0]
    pd.DataFrame(table).to_csv("ask.csv", index=False)
    expected = remote.predictions(seller, table, quantiles=np.array([0.9, 0.25]))
    assert expected.levels == [0.9, 0.25] and expected.quantiles.shape == (20, 1, 2)

    printed = pd.DataFrame(run(f"predict {seller} ask.csv --quantile 0.9 --quantile 0.25").rows)
    assert list(printed) == ["spent", "spent_q0.9", "spent_q0.25"]
    np.testing.assert_allclose(printed.to_numpy(float)[:, 1:], expected.quantiles[:, 0])

    request = service_pb2.PredictRequest(
        network=seller, options=data_pb2.PredictOptions(quantiles=[0.9, 0.25])
    )
    request.inputs.rows.add().struct_value.update({name: cells[0].item() for name, cells in table.items()})
    assert list(stub.Predict(request).predictions.rows[0].quantiles) == expected.quantiles[0, 0].tolist()

    run(f"export {seller} m.onnx --quantile 0.9 --quantile 0.25")
    feeds = {
        name: cells[:, None].astype(object if name == "shop" else float) for name, cells in table.items()
    }
    (exported,) = onnxruntime.InferenceSession("m.onnx").run(["quantiles"], feeds)
    np.testing.assert_allclose(exported, expected.quantiles, rtol=1e-4, atol=1e-3)


def test_quantiles_that_cannot_be_given_are_refused(run, regressor, classifier):
    assert "--quantile: must be a share" in run(f"predict {regressor} line.csv --quantile 90", code=1).err
    assert (
        "--quantile: give at most"
        in run(f"predict {regressor} line.csv" + " --quantile .5" * 101, code=1).err
    )
    assert "needs a regression model" in run(f"predict {classifier} customers.csv --quantile .5", code=1).err


def test_counts_are_numbers_unless_an_earlier_version_took_them_for_classes(run, remote, name):
    rng = np.random.default_rng(0)
    a = rng.normal(size=600)
    pd.DataFrame({"a": a, "units": rng.poisson(np.exp(1 + 0.4 * a))}).to_csv("units.csv", index=False)
    run(f"train {name} units.csv --target units {QUICK}")
    assert remote.get_version(name).task == "regression"
    run(f"train {name} units.csv --task classification --promote")
    run(f"train {name} units.csv --promote")
    assert remote.get_version(name).task == "classification"


def test_several_yes_no_targets_from_training_to_the_gate(run, remote, name):
    x, y, _ = symptoms(1200)
    table = pd.DataFrame(x, columns=["a", "b", "c"]).assign(**y)
    table.assign(rash=table.rash.map({True: "yes", False: "no"})).to_csv("ill.csv", index=False)
    run(f"train {name} ill.csv --target cough --target fever --target rash {QUICK}")
    assert list(run(f"predict {name} ill.csv").rows[0]) == list(y)
    scores = run(f"evaluate {name} ill.csv --json").json
    assert [(each["name"], each["rows"]) for each in scores["labels"]] == [(k, v.sum()) for k, v in y.items()]
    assert remote.evaluate(name, table).log_loss == pytest.approx(scores["log_loss"])
    assert "precision" in run(f"evaluate {name} ill.csv").out
    table.assign(rash="maybe").to_csv("unsure.csv", index=False)
    refusal = run(f"evaluate {name} unsure.csv", code=1).err
    assert "holds 'maybe'" in refusal and "--target" not in refusal  # which `evaluate` does not take

    run(f"report {name} ill.csv --output report.html")
    page = BeautifulSoup(Path("report.html").read_text(), "html.parser")
    assert len(page.select("#by-label tbody tr")) == len(page.select("#labels svg")) == 3

    run(f"train {name} ill.csv --seed 1")
    assert run(f"compare {name}@1 {name}@2 ill.csv --json").json["metric"] == "log_loss"
    table.assign(fever=~table.fever).to_csv("inverted.csv", index=False)
    run(f"train {name} inverted.csv", code=3)
    table.assign(rash=table.rash & (table.index < 60)).to_csv("lapsed.csv", index=False)
    assert "share of yeses has jumped: in 'rash'" in "".join(run(f"train {name} lapsed.csv", code=3))

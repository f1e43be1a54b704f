"""Text through the service: every way of asking gives the same answer."""

import numpy as np
import onnxruntime
import pandas as pd

from support.core import reviews
from support.interop import Protocol, tensor
from support.samples import kinds, roles


def test_text_is_trained_served_exported_and_reported(remote, channel, name, tmp_path):
    texts, praised = reviews(400)
    table = pd.DataFrame({"ticket": [f"T-{row}" for row in range(400)], "review": texts, "good": praised})
    details = remote.train(name, table, target="good", members=2).details
    assert (kinds(details)["review"], roles(details)["ticket"]) == ("text", "unused")

    later, truth = reviews(60, 1)
    rows = [{"review": text} for text in [*later, None, "", "Ünseen 好 42"]]
    together = remote.predict(name, rows)
    assert ((together[:60, 1] > 0.5) == truth).mean() > 0.85
    assert np.array_equal(together, np.vstack([remote.predict(name, [row]) for row in rows]))
    assert np.array_equal(
        together, np.vstack([part.values for part in remote.predict_stream(name, iter(rows))])
    )

    remote.export(name, tmp_path / "m.onnx")
    feeds = {"review": np.array([[row["review"] or ""] for row in rows], object)}
    (exported,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["probabilities"], feeds)
    np.testing.assert_allclose(exported, together, atol=1e-5)

    inferred = Protocol(channel).answer(name, [tensor("review", feeds["review"][:, 0].tolist())])
    np.testing.assert_allclose(inferred["probabilities"], together, atol=1e-7)

    remote.report(name, {"review": later, "good": truth}).save(tmp_path / "report.html")
    assert "its words are read" in (tmp_path / "report.html").read_text()


def test_a_retrain_whose_text_has_gone_blank_is_held_back(remote, name):
    texts, praised = reviews(400)
    table = {"review": texts, "noise": np.cos(np.arange(400)), "good": praised}
    remote.train(name, table, target="good", members=2)
    remote.train(name, table | {"review": [None] * 400})
    assert remote.get_version(name).number == 1


def test_a_column_may_be_declared_text_or_category_and_either_may_replace_the_other(remote, name):
    table = {"size": ["very large", "very small", "7"] * 40, "y": [9.0, 1.0, 5.0] * 40}
    for kind in ("text", "category", "text"):
        result = remote.train(name, table, target="y", columns={"size": kind}, members=1, task="regression")
        assert kinds(result.details)["size"] == kind
        assert remote.predict(name, [{"size": "Very large"}, {"size": 7}])[:, 0].round().tolist() == [
            9,
            5,
        ]

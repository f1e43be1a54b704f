import numpy as np
import onnxruntime


def test_export_writes_a_file_that_answers(run, regressor, remote):
    assert run(f"export {regressor} m.onnx --matrix").out == f"Exported {regressor}@1 to m.onnx.\n"
    x = np.array([[1.0, 2.0]])
    answer = onnxruntime.InferenceSession("m.onnx").run(["values"], {"inputs": x})[0]
    np.testing.assert_allclose(answer, remote.predict(regressor, x), rtol=1e-5)
    assert run(f"export {regressor} m.onnx --json").json == {
        "network": regressor,
        "version": 1,
        "file": "m.onnx",
    }


def test_export_names_the_option_at_fault(run, classifier):
    assert "--matrix: a matrix cannot hold" in run(f"export {classifier} m.onnx --matrix", code=1).err
    assert (
        "--interval: needs a regression model"
        in run(f"export {classifier} m.onnx --interval 0.8", code=1).err
    )

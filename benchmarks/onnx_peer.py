"""A ReLU and softmax shape in ONNX Runtime."""

from collections.abc import Callable

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from benchmarks.shapes import Shape


def predictor(shape: Shape, threads: int) -> Callable[[np.ndarray], np.ndarray]:
    nodes, arrays, layers = [], [], shape.weights()
    for n, (weights, biases) in enumerate(layers, 1):
        arrays += [numpy_helper.from_array(weights, f"w{n}"), numpy_helper.from_array(biases, f"b{n}")]
        nodes.append(helper.make_node("Gemm", [f"a{n - 1}", f"w{n}", f"b{n}"], [f"z{n}"]))
        nodes.append(helper.make_node("Relu" if n < len(layers) else "Softmax", [f"z{n}"], [f"a{n}"]))
    ends = (
        [helper.make_tensor_value_info(f"a{n}", TensorProto.FLOAT, [None, shape.widths[n]])]
        for n in (0, len(layers))
    )
    graph = helper.make_graph(nodes, "mlp", *ends, arrays)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda x: session.run(None, {"a0": x})[0]

"""An ONNX graph, written an operator at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

# The name of something that the graph computes, or a constant. Python's numbers are int64 and float64.
Operand: TypeAlias = str | NDArray[Any] | np.generic | float | Sequence[float]

ML, RUNTIME = "ai.onnx.ml", "com.microsoft"
# 20 is the first with operators that split and join text.
OPSETS = [helper.make_opsetid("", 20), helper.make_opsetid(ML, 4)]


def text(value: Any) -> NDArray[np.object_]:
    """A constant string, or a list of them."""
    return np.array(value, object)


class Graph:
    """Every value is (rows, width), unless its maker says otherwise."""

    def __init__(self, reserved: Iterable[str]) -> None:
        """`reserved` are the names of inputs and outputs, which no inner value may have."""
        taken = set(reserved)
        self._names: Iterator[str] = (name for index in count() if (name := f"_{index}") not in taken)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self.weight_bytes = 0

    def op(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        return self.ops(1, operator, *operands, **attributes)[0]

    def ops(self, results: int, operator: str, *operands: Operand, **attributes: Any) -> list[str]:
        """An operator with several results."""
        names = [next(self._names) for _ in range(results)]
        self._nodes.append(helper.make_node(operator, list(map(self._named, operands)), names, **attributes))
        return names

    def cast(self, value: Operand, dtype: DTypeLike) -> str:
        return self.op("Cast", value, to=_element(dtype))

    def beside(self, parts: Sequence[str]) -> str:
        return self.op("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]

    def pick(self, value: str, columns: Sequence[int]) -> str:
        return self.op("Gather", value, np.array(columns, np.int64), axis=1)

    def in_order(self, parts: Sequence[str], ranks: Sequence[int]) -> str:
        """The parts side by side, with their columns sorted by `ranks`. Equal ranks keep their order."""
        joined = self.beside(parts)
        if list(ranks) == sorted(ranks):
            return joined
        return self.pick(joined, np.argsort(ranks, kind="stable").tolist())

    def unless(self, invalid: str, problem: str, value: Operand) -> str:
        """`value`, a float64; but if any of `invalid` is true the run fails, at a node named `problem`.

        ONNX has no assertion. An index out of bounds is an error, though.
        """
        found = self.op("ReduceSum", self.cast(invalid, np.int32), keepdims=0)
        return self.op("Add", value, self.op("Gather", [0.0], found, name=problem))

    def choose(self, condition: str, then: Callable[[], str], otherwise: Callable[[], str]) -> str:
        """Run only one of two stretches of the graph."""
        outer, branches = self._nodes, {}
        for name, write in (("then_branch", then), ("else_branch", otherwise)):
            self._nodes = []
            result = helper.make_empty_tensor_value_info(self.op("Identity", write()))
            branches[name] = helper.make_graph(self._nodes, name, [], [result])
        self._nodes = outer
        return self.op("If", condition, **branches)

    def take(self, name: str, dtype: DTypeLike, width: int, about: str) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, _element(dtype), ["rows", width], about))
        return name

    def give(self, name: str, value: str, dtype: DTypeLike, shape: Sequence[int], about: str) -> None:
        """`shape` is that of one row's answer."""
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, _element(dtype), ["rows", *shape], about))

    def finish(self, **fields: Any) -> onnx.ModelProto:
        graph = helper.make_graph(self._nodes, "neurond", self._inputs, self._outputs, self._constants)
        model = helper.make_model_gen_version(graph, opset_imports=OPSETS, **fields)
        if any(node.domain == RUNTIME for node in self._nodes):
            model.opset_import.append(helper.make_opsetid(RUNTIME, 1))
        return model

    def _named(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        self._constants.append(numpy_helper.from_array(array, next(self._names)))
        self.weight_bytes += array.nbytes
        return self._constants[-1].name


def _element(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

"""The core's results as messages, and settings as the core takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from neurond.protocol import wire
from neurond.v1 import data_pb2, training_pb2
from neurond.v1.resources_pb2 import LayerWeights, Neuron
from nn_core import Classification, Model, Progress
from nn_core.model.outputs import NO_CLASS, Doubles


def progress_message(progress: Progress) -> training_pb2.Progress:
    return training_pb2.Progress(**asdict(progress), seconds_left=progress.seconds_left)


def weights_messages(model: Model) -> list[LayerWeights]:
    arrays = list(model.members[0].by_neuron().values())
    return [
        LayerWeights(
            neurons=[Neuron(weights=row, bias=bias) for row, bias in zip(rows.tolist(), biases, strict=True)]
        )
        for rows, biases in zip(arrays[::2], arrays[1::2], strict=True)
    ]


def given_weights(layers: Sequence[LayerWeights]) -> list[tuple[Any, Any]]:
    return [([list(n.weights) for n in layer.neurons], [n.bias for n in layer.neurons]) for layer in layers]


def fill_predictions(
    message: data_pb2.Predictions, values: Doubles, bounds: Sequence[Doubles] = (), *, packed: bool
) -> None:
    parts = dict(zip(("values", "lower", "upper"), (values, *bounds), strict=False))
    if packed:
        for name, array in parts.items():
            wire.pack(array, getattr(message, name))
    else:
        for row in zip(*(array.tolist() for array in parts.values()), strict=True):
            message.rows.add(**dict(zip(parts, row, strict=True)))


def fill_classifications(
    message: data_pb2.Classifications, answer: Classification, options: data_pb2.ClassifyOptions
) -> None:
    if options.packed:
        wire.pack(answer.indices, message.indices)
        wire.pack(answer.probabilities, message.probabilities)
        if options.top_k:
            wire.pack(answer.top(options.top_k), message.top)
        return
    classes = list(message.classes)
    rows = zip(answer.indices.tolist(), answer.probabilities.tolist(), answer.top(options.top_k), strict=True)
    for index, scores, top in rows:
        row = message.rows.add(index=index, probabilities=scores, top=[classes[best] for best in top])
        if index != NO_CLASS:
            row.label, row.probability = classes[index], scores[index]


def set_fields(settings: training_pb2.Settings) -> dict[str, Any]:
    """The fields that are set, as plain Python values."""

    def plain(value: Any) -> Any:
        if isinstance(value, str | int | float):
            return value
        return dict(sorted(value.items())) if isinstance(value, Mapping) else list(value)

    return {descriptor.name: plain(value) for descriptor, value in settings.ListFields()}

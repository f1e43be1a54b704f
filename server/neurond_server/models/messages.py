"""The core's results as messages, and settings as the core takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from neurond.protocol import wire
from neurond.v1 import resources_pb2, training_pb2
from neurond.v1.resources_pb2 import LayerWeights, Neuron
from nn_core import Model, Progress
from nn_core.training.progress import PlaneFrame


def progress_message(progress: Progress) -> training_pb2.Progress:
    fields = {name: value for name, value in asdict(progress).items() if name != "plane"}
    return training_pb2.Progress(**fields, seconds_left=progress.seconds_left)


def plane_message(frame: PlaneFrame) -> resources_pb2.PlaneFrame:
    labels = map(wire.label_text, frame.labels)
    message = resources_pb2.PlaneFrame(epoch=frame.epoch, attempt=frame.attempt, labels=labels)
    for name in ("corners", "classes", "strengths", "neurons", "points"):
        wire.pack(getattr(frame, name), getattr(message, name))
    return message


def weights_messages(model: Model) -> list[LayerWeights]:
    arrays = list(model.network.by_neuron().values())
    return [
        LayerWeights(
            neurons=[Neuron(weights=row, bias=bias) for row, bias in zip(rows.tolist(), biases, strict=True)]
        )
        for rows, biases in zip(arrays[::2], arrays[1::2], strict=True)
    ]


def given_weights(layers: Sequence[LayerWeights]) -> list[tuple[Any, Any]]:
    return [([list(n.weights) for n in layer.neurons], [n.bias for n in layer.neurons]) for layer in layers]


def weighting(settings: training_pb2.Settings) -> tuple[object, ...]:
    """The settings that say how much each row counts. Losses compare only where these are equal."""
    return settings.weight_column, settings.balance_classes, sorted(settings.class_weights.items())


def set_fields(settings: training_pb2.Settings) -> dict[str, Any]:
    """The fields that are set, as plain Python values."""

    def plain(value: Any) -> Any:
        if isinstance(value, str | int | float):
            return value
        return dict(sorted(value.items())) if isinstance(value, Mapping) else list(value)

    return {descriptor.name: plain(value) for descriptor, value in settings.ListFields()}

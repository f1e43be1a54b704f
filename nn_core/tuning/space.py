"""What a search may vary. Each dimension is a setting that a caller could give to `train`."""

from collections.abc import Mapping
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from nn_core.automl.defaults import patience_for
from nn_core.automl.plans import Plan
from nn_core.networks.log_link import LOG_LINKS

Point = dict[str, Any]

_MIXED = "as the recipe chose"


def _factor(low: float, high: float) -> FloatDistribution:
    return FloatDistribution(low, high, log=True)


# A factor multiplies what the default recipe chose for the table.
DIMENSIONS: dict[str, BaseDistribution] = {
    "width": _factor(1 / 3, 3),
    "depth": IntDistribution(1, 4),
    "embeddings": CategoricalDistribution([True, False]),
    "learning_rate": _factor(0.1, 3),
    "weight_decay": _factor(0.1, 10),
    "sparsity": _factor(0.1, 10),
    "dropout": FloatDistribution(-0.15, 0.5),  # below 0 is none, which is best where there is little noise
    "epochs": _factor(0.5, 8),
}
_TEXT_DIMENSIONS: dict[str, BaseDistribution] = {
    "text_width": _factor(0.25, 4),
    "text_dropout": FloatDistribution(0, 0.9),
}


def dimensions(default: Plan) -> dict[str, BaseDistribution]:
    """For amounts and counts the loss is searched too, for text its embedding, and for codes statistics."""
    losses = CategoricalDistribution([_MIXED, "squared_error", *LOG_LINKS])
    text = _TEXT_DIMENSIONS if _reads_text(default) else {}
    codes = {"statistics": CategoricalDistribution([True, False])} if "statistics" in default.choices else {}
    return DIMENSIONS | ({"loss": losses} if default.losses else {}) | text | codes


def _reads_text(default: Plan) -> bool:
    return any(each.bag for each in default.members[0].architecture.embeddings)


def default_point(default: Plan) -> Point:
    chosen = {
        "depth": min(max(len(default.choices["hidden"]), 1), 4),
        "embeddings": default.choices["embeddings"],
        "dropout": min(default.settings.dropout, 0.5),
        **({"loss": _MIXED} if default.losses else {}),
        **({"statistics": default.choices["statistics"]} if "statistics" in default.choices else {}),
    }
    if _reads_text(default):
        chosen |= {"text_width": 1.0, "text_dropout": min(default.choices["text_dropout"], 0.9)}
    return dict.fromkeys(DIMENSIONS, 1.0) | chosen


def first_points(default: Plan) -> list[Point]:
    """The first trials test whether the table needs larger networks, more regularisation or one loss."""
    start = default_point(default)
    return [
        start | {"width": 1.3, "epochs": 4.0, "sparsity": 0.3},
        start | {"width": 2.0, "epochs": 3.0, "learning_rate": 0.7, "dropout": 0.1},
        start | {"depth": 2, "weight_decay": 4.0, "sparsity": 3.0, "dropout": 0.3},
        start | {"width": 2.0, "epochs": 3.0, "embeddings": False, "dropout": 0.15},
        *(start | {"loss": loss, "epochs": 2.0} for loss in default.losses[:2]),
    ]


def settings_at(point: Mapping[str, Any], default: Plan) -> dict[str, Any]:
    usual, width = default.settings, max(default.choices["hidden"], default=96)
    scaled = ("learning_rate", "weight_decay", "sparsity")
    text = {}
    if _reads_text(default):
        text["text_width"] = min(max(round(default.choices["text_width"] * point["text_width"]), 1), 1024)
        text["text_dropout"] = round(point["text_dropout"], 2)
    return text | {
        "hidden": [max(1, round(width * point["width"] / 32)) * 32] * point["depth"],
        # Where the recipe uses none, there are too many numbers for them.
        "embeddings": point["embeddings"] and default.choices["embeddings"],
        **({"statistics": point["statistics"]} if "statistics" in point else {}),
        **{name: float(f"{getattr(usual, name) * point[name]:.2g}") for name in scaled},
        "dropout": max(0.0, round(point["dropout"], 2)),
        **({"loss": point["loss"]} if point.get("loss", _MIXED) != _MIXED else {}),
        **epoch_settings(usual.epochs * point["epochs"]),
    }


def epoch_settings(epochs: float) -> dict[str, int]:
    return {"epochs": (whole := max(round(epochs), 1)), "patience": patience_for(whole)}

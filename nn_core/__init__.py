"""Multi-layer perceptrons on NumPy arrays, trained by a compiled loop.

>>> from nn_core import create, train
>>> x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
>>> train(x, y, model=create("2,8:tanh,1:sigmoid"), epochs=5000).model.classify(x).labels
[0, 1, 1, 0]
"""

from importlib import import_module
from typing import TYPE_CHECKING

from nn_core.errors import DivergedError, InputError, ModelFileError

if TYPE_CHECKING:
    from nn_core.api import train
    from nn_core.evaluation.evaluate import evaluate
    from nn_core.evaluation.reasons import Explanation, Reason, explain
    from nn_core.evaluation.scores import Scores
    from nn_core.evaluation.thresholds import choose_threshold, without_threshold
    from nn_core.model.file import load, save
    from nn_core.model.model import Model, create
    from nn_core.model.outputs import Classification, Task
    from nn_core.training.dataset import Dataset
    from nn_core.training.online import Learner
    from nn_core.training.plain import reset
    from nn_core.training.progress import Progress, Stop
    from nn_core.training.result import Result
    from nn_core.training.settings import Settings

__all__ = [
    "Classification",
    "Dataset",
    "DivergedError",
    "Explanation",
    "InputError",
    "Learner",
    "Model",
    "ModelFileError",
    "Progress",
    "Reason",
    "Result",
    "Scores",
    "Settings",
    "Stop",
    "Task",
    "choose_threshold",
    "create",
    "evaluate",
    "explain",
    "load",
    "reset",
    "save",
    "train",
    "without_threshold",
]

# These load Numba, which code that needs only the errors or the limits should not wait for.
_LAZY = {
    "api": ["train"],
    "evaluation.evaluate": ["evaluate"],
    "evaluation.reasons": ["Explanation", "Reason", "explain"],
    "evaluation.scores": ["Scores"],
    "evaluation.thresholds": ["choose_threshold", "without_threshold"],
    "model.file": ["load", "save"],
    "model.model": ["Model", "create"],
    "model.outputs": ["Classification", "Task"],
    "training.dataset": ["Dataset"],
    "training.online": ["Learner"],
    "training.plain": ["reset"],
    "training.progress": ["Progress", "Stop"],
    "training.result": ["Result"],
    "training.settings": ["Settings"],
}

if not TYPE_CHECKING:  # or a type checker would take any misspelt name for one of these

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"nn_core.{module}"), name))
        raise AttributeError(f"module 'nn_core' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""Multi-layer perceptrons on NumPy arrays, trained by a compiled loop.

>>> x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
>>> train(x, y, model=create("2,8:tanh,1:sigmoid"), epochs=5000).model.classify(x).labels
[0, 1, 1, 0]
"""

from nn_core.api import train
from nn_core.errors import DivergedError, InputError, ModelFileError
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

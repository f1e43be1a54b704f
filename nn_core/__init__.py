"""Multi-layer perceptrons on NumPy arrays, trained by a compiled loop.

>>> x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
>>> train(x, y, model=create("2,8:tanh,1:sigmoid"), epochs=5000).model.classify(x).labels
[0, 1, 1, 0]
"""

from nn_core.dataset import Dataset
from nn_core.errors import DivergedError, InputError, ModelFileError
from nn_core.evaluation import evaluate
from nn_core.head import Classification, Task
from nn_core.model import Model, create
from nn_core.modelfile import load, save
from nn_core.online import Learner
from nn_core.plain import reset
from nn_core.progress import Progress, Stop
from nn_core.result import Result
from nn_core.scores import Scores
from nn_core.settings import Settings
from nn_core.training import train

__all__ = [
    "Classification",
    "Dataset",
    "DivergedError",
    "InputError",
    "Learner",
    "Model",
    "ModelFileError",
    "Progress",
    "Result",
    "Scores",
    "Settings",
    "Stop",
    "Task",
    "create",
    "evaluate",
    "load",
    "reset",
    "save",
    "train",
]

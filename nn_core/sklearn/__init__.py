"""A scikit-learn classifier and regressor that fit automatic networks to raw data frames."""

from importlib.util import find_spec

if not find_spec("sklearn"):
    raise ModuleNotFoundError(
        "nn_core.sklearn needs scikit-learn; in neurond's checkout, run: pip install '.[sklearn]'",
        name="sklearn",
    )

from nn_core.sklearn.estimators import NeurondClassifier, NeurondRegressor

__all__ = ["NeurondClassifier", "NeurondRegressor"]

# Pickles name a class by its module, which must therefore be one that later releases keep.
NeurondClassifier.__module__ = NeurondRegressor.__module__ = __name__

"""One class for each kind of column. Every `Feature` in this folder that names a `kind` is found here."""

from functools import reduce
from importlib import import_module
from operator import or_
from pkgutil import iter_modules
from typing import TYPE_CHECKING

from nn_core.data.columns import Kind
from nn_core.features.kinds.base import Feature

__all__ = ["FEATURE_TYPES", "Feature", "StoredFeature"]

FEATURE_TYPES: dict[Kind, type[Feature]] = {
    each.kind: each
    for module in iter_modules(__path__)
    for each in vars(import_module(f"{__name__}.{module.name}")).values()
    if isinstance(each, type(Feature)) and issubclass(each, Feature) and "kind" in vars(each)
}

# Reading a model file needs the union of the classes, to pick one by the stored `kind`.
if TYPE_CHECKING:
    StoredFeature = Feature
else:
    StoredFeature = reduce(or_, FEATURE_TYPES.values())

"""The optimiser's state, which a plain model keeps so that its training can continue."""

from dataclasses import dataclass

from nn_core.kernels.layout import Floats


@dataclass(frozen=True)
class OptimizerState:
    """The moments have the layout of the parameters. The masses are Adam's bias corrections."""

    name: str
    first_moments: Floats
    second_moments: Floats
    first_mass: float
    second_mass: float

"""Category levels that a network has no training row for. They act as the unknown level."""

import numpy as np

from nn_core.kernels.layout import Floats, Indices
from nn_core.networks.network import Network


class UntrainedLevels:
    """The levels that are absent from x[rows], less any that a `trained` network has learned before."""

    def __init__(self, network: Network, x: Floats, rows: Indices, *, trained: bool) -> None:
        self._network, self._codes = network, []
        for column, table in network.level_tables(network.parameters):
            absent = np.bincount(x[rows, column].astype(np.int64), minlength=len(table)) == 0
            self._codes.append(
                np.flatnonzero(absent & (table == table[0]).all(axis=1) if trained else absent)
            )

    def make_unknown(self, parameters: Floats) -> None:
        """Give them the unknown level's vector, so that prediction and export need no rule for them."""
        for codes, (_, table) in zip(self._codes, self._network.level_tables(parameters), strict=True):
            table[codes] = table[0]

"""Category levels that a network has no training row for. They act as the unknown level."""

import numpy as np

from nn_core.kernels.layout import Floats, Indices
from nn_core.networks.network import Network


class UntrainedLevels:
    """The levels that are absent from x[rows], less any that a `trained` network has learned before."""

    def __init__(self, network: Network, x: Floats, rows: Indices, *, trained: bool) -> None:
        places = np.arange(network.offsets.get("terms", len(network.parameters)))  # terms come last
        self._places = self._unknown_places = places[:0].copy()
        for column, table in network.level_tables(places):
            absent = np.bincount(x[rows, column].astype(np.int64), minlength=len(table)) == 0
            if trained:
                absent &= (network.parameters[table] == network.parameters[table[0]]).all(axis=1)
            self._places = np.append(self._places, table[absent])
            self._unknown_places = np.append(self._unknown_places, np.tile(table[0], absent.sum()))

    def make_unknown(self, parameters: Floats) -> None:
        """Give them the unknown level's vector, so that prediction and export need no rule for them."""
        parameters[self._places] = parameters[self._unknown_places]

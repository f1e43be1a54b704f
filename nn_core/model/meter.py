"""Measures rows against a model's profile: which values are unusual, and how many fall in each bin."""

from typing import NamedTuple

import numpy as np

from nn_core.data.columns import Doubles
from nn_core.features.probes import probed, probes_of
from nn_core.kernels import readings as kernels
from nn_core.kernels.bins import BINS, COUNTS
from nn_core.kernels.layout import Bags, Floats, Indices
from nn_core.model.model import Model
from nn_core.model.profile import DataProfile, answer_codes, answer_readings
from nn_core.networks.network import read_only


class Unusual(NamedTuple):
    """Counts of values by column; for a vector, at its worst position. A column with none is left out."""

    out_of_range: dict[str, int]  # far outside training's range
    missing: dict[str, int]  # where training saw no missing value


class Meter:
    """Takes a reading of each of its `subjects` from a row, and one of the row's answer, which comes last.

    It holds no weights, and never changes.
    """

    def __init__(self, model: Model) -> None:
        self.head, self.has_profile = model.head, bool(model.profile)
        profile = model.profile or DataProfile.assumed(model.encoder, model.head)
        self.subjects = probed(model.encoder, profile.positions)
        self.importances = {name: each.importance for name, each in profile.columns.items()}
        self.profiles = [
            profile.columns[feature.name] if position is None else profile.positions[feature.name][position]
            for feature, position in self.subjects
        ] + [profile.answers_with_boundary(self.head)]
        self.code_sizes = [*(each.feature.reading_codes for each in self.subjects), answer_codes(self.head)]

        probes = np.append(probes_of(model.encoder, self.subjects), np.zeros(1, kernels.PROBE))
        probes[["sort", "low", "high"]][-1] = (
            kernels.CODE if self.code_sizes[-1] else kernels.NUMBER,
            -np.inf,
            np.inf,
        )
        probes["complete"] = [not each.missing for each in self.profiles]
        probes["first_code"] = np.cumsum([0, *self.code_sizes[:-1]])
        for probe, (feature, _), own in zip(probes, self.subjects, self.profiles, strict=False):
            probe["low"], probe["high"] = feature.usual_range(own)
        self._column_probes, self._answer_probe = probes[:-1], probes[-1:]
        self._edges = np.full((len(probes), BINS), np.nan)
        for edges, own in zip(self._edges, self.profiles, strict=True):
            edges[: len(own.edges)] = own.edges
        tables = (
            own.code_bins(size) for own, size in zip(self.profiles, self.code_sizes, strict=True) if size
        )
        self._code_bins = np.concatenate([np.empty(0, np.uint8), *tables])

    def read(self, x: Floats, bags: Bags) -> tuple[Doubles, int]:
        """The readings (rows, subjects) of encoded rows, and how many of them are unusual."""
        readings = np.empty((len(x), len(self.subjects)))
        return readings, kernels.read_columns(
            read_only(x), bags.starts, bags.terms, self._column_probes, readings
        )

    def unusual(self, readings: Doubles) -> Unusual:
        """What is unusual among some readings, which may be any slice of the rows that were read."""
        counts = np.zeros((2, len(self.subjects)), np.int64)
        kernels.count_unusual(readings, self._column_probes, counts)
        found = Unusual({}, {})
        for by_column, own in zip(found, counts.tolist(), strict=True):
            for (feature, _), count in zip(self.subjects, own, strict=True):
                if count and count > by_column.get(feature.name, 0):
                    by_column[feature.name] = count
        return found

    def count(self, readings: Doubles, outputs: Doubles) -> Indices:
        """(subjects + 1, COUNTS): how many of the readings, and then of their answers, are in each bin."""
        counts = np.zeros((len(self.profiles), COUNTS), np.int64)
        answers = np.array(answer_readings(self.head, outputs), np.float64)[:, None]
        places = np.empty(len(counts), np.uint64)
        kernels.count_bins(readings, self._column_probes, self._edges, self._code_bins, places, counts)
        kernels.count_bins(
            answers, self._answer_probe, self._edges[-1:], self._code_bins, places, counts[-1:]
        )
        return counts

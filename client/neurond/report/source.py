"""The client methods that a report reads from. The client imports this package, and never the reverse."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from neurond.results import Classifications, InputColumn, Predictions, Progress, Version


class Source(Protocol):
    def get_version(self, network: str) -> Version: ...

    def list_versions(self, name: str) -> Sequence[Version]: ...

    def describe_inputs(self, network: str) -> Sequence[InputColumn]: ...

    def get_weights(self, network: str) -> list[tuple[NDArray[np.float32], NDArray[np.float32]]]: ...

    def watch(self, job_id: str) -> Iterable[Progress]: ...

    def predictions(self, network: str, inputs: Any, *, unwatched: bool) -> Predictions: ...

    def classify(self, network: str, inputs: Any, *, unwatched: bool) -> Classifications: ...

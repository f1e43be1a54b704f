"""The client: one class for a remote server and for local mode."""

from functools import partial
from typing import Any

from neurond._client.access import AccessMethods
from neurond._client.datasets import DatasetMethods
from neurond._client.model_files import ModelFileMethods
from neurond._client.monitoring import MonitoringMethods
from neurond._client.networks import NetworkMethods
from neurond._client.outcomes import OutcomeMethods
from neurond._client.prediction import PredictionMethods
from neurond._client.store import StoreMethods
from neurond._client.thresholds import ThresholdMethods
from neurond._client.training import TrainingMethods
from neurond._inputs.tables import can_repeat, labelled
from neurond.errors import PreconditionError, invalid
from neurond.results import Report


class Client(
    TrainingMethods,
    PredictionMethods,
    ThresholdMethods,
    NetworkMethods,
    ModelFileMethods,
    DatasetMethods,
    MonitoringMethods,
    OutcomeMethods,
    AccessMethods,
    StoreMethods,
):
    """Trains and queries networks. Threads may share one.

    Wherever rows are taken, they may be a file's path or bytes, an open file, a pandas, Polars or
    Arrow frame, an array, a list of rows, a dict of columns or an uploaded dataset, of any size.
    Wherever a version is meant, `network` is NAME for the live one, NAME@NUMBER or NAME@ALIAS.
    """

    def report(
        self, network: str, inputs: Any = None, targets: Any = None, *, importance: bool = True
    ) -> Report:
        """An HTML report on a version: `.save` it, or let a notebook show it.

        It shows the scores on rows given as to `evaluate`, or without any, those kept from training.
        """
        try:
            from neurond.report.content import gather
            from neurond.report.page import render
        except ModuleNotFoundError as error:
            remedy = "install neurond's report extra: in its checkout, pip install '.[report]'"
            raise PreconditionError(f"a report needs {error.name}, so {remedy}", "NO_REPORT_EXTRA") from None
        evaluate, repeatable = None, False
        if inputs is not None:
            x, y = labelled(inputs, targets)
            evaluate, repeatable = partial(self._evaluate, x, y), can_repeat(x, y)
        elif targets is not None:
            raise invalid("targets", "need their inputs; give those too")
        content = gather(self, network, evaluate, importance=importance, repeatable=repeatable)
        return Report(content.version.network, content.version.number, render(content))

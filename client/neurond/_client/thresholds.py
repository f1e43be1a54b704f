"""The client's method that chooses a threshold."""

from collections.abc import Sequence
from typing import Any

from neurond._client.base import ClientBase
from neurond._inputs.requests import build, file_name, label_field
from neurond._inputs.tables import labelled
from neurond.errors import invalid
from neurond.results import Label, ThresholdResult
from neurond.results.messages import convert
from neurond.v1.decisions_pb2 import Goal
from neurond.v1.thresholds_pb2 import SetThresholdRequest


class ThresholdMethods(ClientBase):
    def threshold(
        self,
        network: str,
        inputs: Any = None,
        targets: Any = None,
        *,
        precision: float | None = None,
        recall: float | None = None,
        costs: Sequence[float] | None = None,
        positive: Label | None = None,
        logged: bool = False,
        clear: bool = False,
        dry_run: bool = False,
        alias: str | None = None,
        promote: bool | None = None,
        note: str | None = None,
    ) -> ThresholdResult:
        """Choose a threshold between two classes for one goal, and store it as a new version.

        It is chosen on rows given as to `evaluate`, on the `logged` ones, or else on those held out in
        training. `costs` are those of a false positive and of a false negative. With no goal, this only gives
        the trade-off.
        If the goal is out of reach, `.decision.shortfall` says why, and `.publication` is None.
        """
        if inputs is None and targets is not None:
            raise invalid("targets", "need their inputs; give those too")
        x, y = (None, None) if inputs is None else labelled(inputs, targets)
        has_goal = any(each is not None for each in (precision, recall, costs))
        first = build(
            SetThresholdRequest,
            network=network,
            goal=build(Goal, precision=precision, recall=recall, costs=costs) if has_goal else None,
            positive=label_field(positive),
            logged=logged,
            clear=clear,
            dry_run=dry_run,
            alias=alias,
            promote=promote,
            note=note,
            file_name=file_name(inputs),
        )
        return convert(self._send(self._stub.SetThreshold, first, inputs=x, targets=y), ThresholdResult)

"""Comparing live traffic with training, and its answers with their outcomes."""

import math
from collections import Counter
from functools import cached_property

from neurond.v1 import monitoring_pb2 as pb
from neurond.v1.console_pb2 import ListDriftRequest, ListDriftResponse
from neurond.v1.outcomes_pb2 import LiveAccuracy
from neurond_server.common.processes import ProcessTask
from neurond_server.common.times import DAY, HOUR
from neurond_server.prediction.accuracy import live_accuracy
from neurond_server.prediction.accuracy_cache import AccuracyCache
from neurond_server.prediction.watching.describing import describe
from neurond_server.prediction.watching.findings import Findings, drift_by_period
from neurond_server.rows.labelled_log import LabelledLog
from neurond_server.service.call_counts import recent_calls
from neurond_server.service.calls import Call
from neurond_server.service.model_base import ModelServices
from neurond_server.store.traffic import KEPT_DAYS
from nn_core import InputError


class Monitoring(ModelServices):
    def Monitor(self, request: pb.MonitorRequest, _: Call) -> pb.MonitorResponse:
        seconds = HOUR * request.window_hours if request.HasField("window_hours") else None
        if seconds is not None and not 0 < seconds < math.inf:
            raise InputError(f"must be above 0, not {request.window_hours:g}", "window_hours")
        version = self.cache.get(request.network).watched
        self.processes.run(ProcessTask.SAVE_SUMMARIES)  # so that this server's very latest rows show
        with self.store.read() as catalogue:
            summaries = catalogue.traffic.window(version.key, seconds)
            periods = catalogue.traffic.periods(version.key)
        reply = describe(Findings(version.meter, *summaries))
        reply.network, reply.version = version.key.network, version.key.number
        reply.traffic.extend(periods)
        reply.MergeFrom(pb.MonitorResponse(accuracy=self._accuracy(version.key.network)))
        return reply

    def ListTraffic(self, request: pb.ListTrafficRequest, call: Call) -> pb.ListTrafficResponse:
        with self.store.read() as catalogue:
            found, token = catalogue.traffic.page(request.page_size, request.page_token, call.caller.networks)
        by_process = self.processes.run(ProcessTask.COUNT_RECENT_CALLS)
        for each in found:
            if tallies := [own[each.network] for own in by_process if each.network in own]:
                each.recent_calls.CopyFrom(recent_calls(sum(tallies, Counter())))
        return pb.ListTrafficResponse(traffic=found, next_page_token=token)

    def ListDrift(self, request: ListDriftRequest, _: Call) -> ListDriftResponse:
        version = self.cache.get(request.network).watched
        self.processes.run(ProcessTask.SAVE_SUMMARIES)
        with self.store.read() as catalogue:
            summaries = catalogue.traffic.window(version.key, KEPT_DAYS * DAY)[0]
        return ListDriftResponse(periods=drift_by_period(version.meter, summaries))

    def _accuracy(self, name: str) -> LiveAccuracy | None:
        """None unless the network logs its predictions."""
        with self.store.read() as catalogue:
            self._accuracies.keep_only(catalogue.logs.ids())
            network = catalogue.networks.get(name)
            if not (log := catalogue.logs.find(network.id)):
                return None
        self.processes.run(ProcessTask.SAVE_LOGS)  # so that this server's very latest rows show
        with self.store.read() as catalogue:
            segments, numbers = catalogue.logs.segments(log), catalogue.networks.version_numbers(network)
            reply = LiveAccuracy(log=catalogue.logs.describe(network.id))

        def find() -> LiveAccuracy:
            labelled = LabelledLog(self.store, name)
            return live_accuracy(labelled, numbers, lambda number: self.cache.get(f"{name}@{number}"))

        reply.MergeFrom(self._accuracies.get(log.id, segments, numbers, find))
        return reply

    @cached_property
    def _accuracies(self) -> AccuracyCache:
        return AccuracyCache()

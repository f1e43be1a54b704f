"""Choosing a version's threshold, and storing the choice as a new version."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec

from neurond.protocol import wire
from neurond.v1.resources_pb2 import Lineage
from neurond.v1.thresholds_pb2 import SetThresholdRequest, SetThresholdResponse
from neurond_server.common.names import LIVE, Reference
from neurond_server.jobs.training_data import has_column
from neurond_server.models.decisions import decision_message, goal_of, point_message
from neurond_server.models.lineage import lineage_of
from neurond_server.models.loaded import LoadedVersion
from neurond_server.models.publishing import Promotion, Verdict
from neurond_server.models.track_record import LearnedRows
from neurond_server.service.base import peek
from neurond_server.service.calls import Call
from neurond_server.service.labelled_rows import labelled_batches, no_rows, rows_to_score, spooled
from neurond_server.service.model_base import ModelServices
from neurond_server.store import NetworkRecord
from neurond_server.tables import Remark, Source, sentences
from nn_core import InputError
from nn_core.data.columns import Column, Table
from nn_core.errors import quoted
from nn_core.evaluation.thresholds import positive_curve, threshold_for, with_decision
from nn_core.evaluation.tradeoff import best_decision, landmarks, remarks_on_margin
from nn_core.model.decision import Decision


class Thresholds(ModelServices):
    def SetThreshold(self, requests: Iterator[SetThresholdRequest], call: Call) -> SetThresholdResponse:
        first, requests = peek(requests)
        name, which = Reference.parse(first.network)
        promotion = Promotion.of(first)
        asked = lineage_of(first, call.caller.name)
        if isinstance(which, str) and not first.alias:
            promotion = promotion._replace(alias=which)
        with self.store.read() as catalogue:
            network = catalogue.networks.get(name)
            source = catalogue.networks.version(network, which).message
        loaded = self.cache.get(f"{name}@{source.number}")
        reply, decision = SetThresholdResponse(version=source.number), None
        tables = rows_to_score(self, name, requests, logged=first.logged)
        with spooled(self.store, tables) as (inputs, targets):
            has_rows = inputs is not no_rows or targets is not None
            if not first.clear:
                decision = _choose(
                    loaded, first, _batches(loaded, inputs, targets, reply) if has_rows else None, reply
                )
            elif has_rows or first.HasField("goal") or first.HasField("positive"):
                raise InputError("removes the threshold, so it takes no goal, class or rows", "clear")
            elif not loaded.model.head.decision:
                reply.remarks.append(f"{name}@{source.number} has no threshold to remove.")
        changes = not decision.shortfall if decision else first.clear and loaded.model.head.decision
        if first.dry_run or not changes:
            return reply
        lineage = source.lineage  # its weights came from the same table
        lineage.author, lineage.token_name, lineage.note = asked.author, asked.token_name, asked.note
        lineage.parent = source.number
        return self._store(network, loaded, decision, promotion, lineage, first.request_id, reply)

    def _store(
        self,
        network: NetworkRecord,
        loaded: LoadedVersion,
        decision: Decision | None,
        promotion: Promotion,
        lineage: Lineage,
        request_id: str,
        reply: SetThresholdResponse,
    ) -> SetThresholdResponse:
        def act() -> SetThresholdResponse:
            incumbent = promotion.incumbent(draft.catalogue, network)
            number, reasons = incumbent.message.number if incumbent else 0, []
            # A new threshold must not take weights live that the gate, or their owner, has kept back.
            if promotion.alias == LIVE and promotion.promote is None and number != loaded.number:
                reasons.append(f"it is made from version {loaded.number}, which is not live")
            reply.publication.CopyFrom(draft.publish(network, promotion, Verdict(number, reasons)))
            return reply

        artifact = replace(loaded.artifact, model=with_decision(loaded.model, decision))
        with self.publishing(artifact, network.name, "threshold", lineage) as draft:
            return draft.catalogue.once(request_id, network.name, SetThresholdResponse, act)


def _choose(
    loaded: LoadedVersion,
    request: SetThresholdRequest,
    batches: Iterator[tuple[Table, Table, Column | None]] | None,
    reply: SetThresholdResponse,
) -> Decision | None:
    """Write the trade-off into the reply, with the choice if the request has a goal."""
    head, goal = loaded.model.head, goal_of(request.goal) if request.HasField("goal") else None
    side, curve = positive_curve(
        loaded.model, request.positive if request.HasField("positive") else None, batches
    )
    reply.positive = wire.label_text(head.classes[side])
    if request.logged:
        curve = msgspec.structs.replace(curve, rows_are="logged row")
    reply.measured_on = curve.description + (f" ({request.file_name})" if request.file_name else "")
    reply.current = curve.thresholds[curve.nearest(threshold_for(head, side))]
    if not goal:
        reply.points.extend(map(point_message, landmarks(curve, None, reply.current)))
        return None
    decision = msgspec.structs.replace(best_decision(curve, side, goal), chosen_on=reply.measured_on)
    reply.points.extend(map(point_message, landmarks(curve, goal, reply.current, decision.threshold)))
    reply.decision.CopyFrom(decision_message(head, decision))
    if (share := reply.decision.expected.positive_share) in (0, 1) and not decision.shortfall:
        label = head.classes[side if share else 1 - side]
        reply.remarks.append(f"This threshold gives every one of these rows the class {quoted(label)}.")
    reply.remarks.extend(remarks_on_margin(curve, decision))
    return decision


def _batches(
    loaded: LoadedVersion, inputs: Source, targets: Source | None, reply: SetThresholdResponse
) -> Iterator[tuple[Table, Table, Column | None]]:
    """Inputs, targets and any weights. Remarks on them are added to the reply at their end."""
    artifact, remarks, learned = loaded.artifact, list[Remark](), LearnedRows(loaded.artifact.track_record)
    weight = artifact.training.overrides.weight_column if artifact.training else ""
    extras = [weight] if weight and has_column(inputs, artifact.schema, weight) else []
    for table, labels in labelled_batches(loaded, inputs, targets, remarks.extend, extras):
        yield table, labels, table[weight] if extras else None
        learned.add(table)
    reply.remarks.extend([*sentences(remarks), *learned.remarks(f"Version {loaded.number}")])
    if weight:
        how = "count by their" if extras else "count equally, since they lack the column"
        reply.remarks.append(f"The rows {how} {quoted(weight)}.")

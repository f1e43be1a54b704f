"""The role that each RPC needs, and which fields of its request name networks, jobs and datasets.

An RPC that is not in `RULES` is refused to everyone. One that lists things must also keep to
`call.caller.networks` itself.
"""

from enum import IntEnum
from typing import NamedTuple

from neurond_server.store import TABLES


class Role(IntEnum):
    """Each allows all that those before it do."""

    NONE = 0  # of a caller without a token
    PREDICT = 1
    READ = 2
    TRAIN = 3
    ADMIN = 4

    def __str__(self) -> str:
        return self.name.lower()


TOKEN_ROLES = {str(role): role for role in Role if role is not Role.NONE}


class Rule(NamedTuple):
    """A field may be a dotted path. It is checked in every message of a stream, unless it is empty."""

    role: Role
    networks: tuple[str, ...] = ()  # each holds NAME or NAME@VERSION
    jobs: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()
    whole_store: bool = False  # needs a token whose pattern is *


def _datasets_in(*tables: str) -> tuple[str, ...]:
    return tuple(f"{table}.dataset" for table in tables)


_NETWORK, _JOB = ("network",), ("job_id",)
_INPUTS, _LABELLED = _datasets_in("inputs"), _datasets_in("inputs", "targets")

RULES = {
    # These say no more than a health check does, and probes carry no token.
    "ServerLive": Rule(Role.NONE),
    "ServerReady": Rule(Role.NONE),
    # Predicting.
    "Predict": Rule(Role.PREDICT, _NETWORK, datasets=_INPUTS),
    "Classify": Rule(Role.PREDICT, _NETWORK, datasets=_INPUTS),
    "PredictStream": Rule(Role.PREDICT, _NETWORK, datasets=_INPUTS),
    "GetSchema": Rule(Role.PREDICT, _NETWORK),  # over HTTP alone
    "ModelInfer": Rule(Role.PREDICT, ("model_name",)),
    "ModelReady": Rule(Role.PREDICT, ("name",)),
    "ModelMetadata": Rule(Role.PREDICT, ("name",)),
    "ServerMetadata": Rule(Role.PREDICT),
    "ServerReflectionInfo": Rule(Role.PREDICT),
    # Reading.
    "GetNetwork": Rule(Role.READ, _NETWORK),
    "ListNetworks": Rule(Role.READ),
    "GetWeights": Rule(Role.READ, _NETWORK),
    "GetVersion": Rule(Role.READ, _NETWORK),
    "ListVersions": Rule(Role.READ, _NETWORK),
    "GetHistory": Rule(Role.READ, _NETWORK),
    "Monitor": Rule(Role.READ, _NETWORK),
    "ListTraffic": Rule(Role.READ),
    "ListDrift": Rule(Role.READ, _NETWORK),
    "DescribeInputs": Rule(Role.READ, _NETWORK),
    "PreviewTable": Rule(Role.READ, _NETWORK, datasets=_INPUTS),
    "IssueConsoleLink": Rule(Role.READ),
    "Save": Rule(Role.READ, _NETWORK),
    "Export": Rule(Role.READ, _NETWORK),
    "Evaluate": Rule(Role.READ, _NETWORK, datasets=_LABELLED),
    "Compare": Rule(Role.READ, ("first", "second"), datasets=_LABELLED),
    "ExportLog": Rule(Role.READ, _NETWORK),
    "GetDataset": Rule(Role.READ, datasets=("id",)),
    "ListDatasets": Rule(Role.READ),
    "GetJob": Rule(Role.READ, jobs=_JOB),
    "WatchJob": Rule(Role.READ, jobs=_JOB),
    "ListJobs": Rule(Role.READ, _NETWORK),
    # Training, and choosing what is served.
    "CreateNetwork": Rule(Role.TRAIN, ("name",)),
    "ResetNetwork": Rule(Role.TRAIN, _NETWORK),
    "Train": Rule(Role.TRAIN, _NETWORK, datasets=_datasets_in(*TABLES)),
    "Learn": Rule(Role.TRAIN, _NETWORK, datasets=_LABELLED),
    "Load": Rule(Role.TRAIN, _NETWORK),
    "SetThreshold": Rule(Role.TRAIN, _NETWORK, datasets=_LABELLED),
    "RecordOutcomes": Rule(Role.TRAIN, _NETWORK, datasets=_INPUTS),
    "SetAlias": Rule(Role.TRAIN, _NETWORK),
    "RollbackAlias": Rule(Role.TRAIN, _NETWORK),
    "DeleteAlias": Rule(Role.TRAIN, _NETWORK),
    "DeleteVersion": Rule(Role.TRAIN, _NETWORK),
    "PruneVersions": Rule(Role.TRAIN, _NETWORK),
    "UploadDataset": Rule(Role.TRAIN, datasets=_datasets_in("table")),
    "DeleteDataset": Rule(Role.TRAIN, datasets=("id",)),
    "CancelJob": Rule(Role.TRAIN, jobs=_JOB),
    "DeleteJob": Rule(Role.TRAIN, jobs=_JOB),
    # Administering.
    "DeleteNetwork": Rule(Role.ADMIN, _NETWORK),
    "SetLog": Rule(Role.ADMIN, _NETWORK),
    "DeleteLog": Rule(Role.ADMIN, _NETWORK),
    "CreateToken": Rule(Role.ADMIN),
    "ListTokens": Rule(Role.ADMIN),
    "RevokeToken": Rule(Role.ADMIN),
    "CheckStore": Rule(Role.ADMIN, whole_store=True),
    "Backup": Rule(Role.ADMIN, whole_store=True),
    "Restore": Rule(Role.ADMIN, whole_store=True),
}

PUBLIC_METHODS = {method for method, rule in RULES.items() if rule.role is Role.NONE}
UNARY_PREDICTIONS = {"Predict", "Classify", "ModelInfer"}
PREDICTIONS = {*UNARY_PREDICTIONS, "PredictStream"}

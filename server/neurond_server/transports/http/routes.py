"""Every path under /v1, and the RPC behind it. The handlers and /openapi.json both follow this table."""

from enum import Enum, auto
from typing import Any, NamedTuple

from neurond.v1 import service_pb2

SERVICE = service_pb2.DESCRIPTOR.services_by_name["NetworkService"]


class Reply(Enum):
    JSON = auto()  # the RPC's reply; of a stream, its messages merged
    EVENTS = auto()  # a server-sent event for each message
    FILE = auto()  # the messages' chunks
    JOB = auto()  # the job's id at once; or if asked for, its events or its end
    ROWS = auto()  # the rows that `neurond predict --json` prints
    SCHEMA = auto()  # a JSON Schema


class Route(NamedTuple):
    """A path's parameters set the request's fields of those names, as do the query and a JSON body.

    Where the request has no field `version`, that parameter joins `network` as NAME@VERSION.
    """

    method: str
    path: str
    rpc: str
    reply: Reply = Reply.JSON
    file: str = ""  # the field that takes the body if that is a file: a table, or `chunk`
    media_type: str = "application/octet-stream"  # of a file in reply

    @property
    def descriptor(self) -> Any:
        return SERVICE.methods_by_name["GetVersion" if self.reply is Reply.SCHEMA else self.rpc]

    @property
    def takes_json(self) -> bool:
        return self.method in ("POST", "PUT") and self.file in ("", "inputs")


_NETWORK = "/v1/networks/{network}"
_VERSION, _ALIAS = _NETWORK + "/versions/{version}", _NETWORK + "/aliases/{alias}"
_JOB = "/v1/jobs/{job_id}"

ROUTES = [
    # The busiest come first, since paths are tried in order.
    Route("POST", _NETWORK + "/classify", "Classify", Reply.ROWS, file="inputs"),
    Route("POST", _NETWORK + "/predict", "Predict", Reply.ROWS, file="inputs"),
    Route("GET", _NETWORK + "/schema", "GetSchema", Reply.SCHEMA),
    Route("GET", _NETWORK + "/inputs", "DescribeInputs"),
    Route("POST", _NETWORK + "/evaluate", "Evaluate", file="inputs"),
    Route("POST", "/v1/compare", "Compare", file="inputs"),
    # Networks.
    Route("GET", "/v1/networks", "ListNetworks"),
    Route("POST", "/v1/networks", "CreateNetwork"),
    Route("GET", _NETWORK, "GetNetwork"),
    Route("DELETE", _NETWORK, "DeleteNetwork"),
    Route("GET", _NETWORK + "/weights", "GetWeights"),
    Route("POST", _NETWORK + "/reset", "ResetNetwork"),
    # Versions and aliases.
    Route("GET", _NETWORK + "/versions", "ListVersions"),
    Route("GET", _VERSION, "GetVersion"),
    Route("DELETE", _VERSION, "DeleteVersion"),
    Route("POST", _VERSION + "/promote", "SetAlias"),
    Route("POST", _NETWORK + "/rollback", "RollbackAlias"),
    Route("DELETE", _ALIAS, "DeleteAlias"),
    Route("GET", _NETWORK + "/history", "GetHistory"),
    Route("POST", _NETWORK + "/prune", "PruneVersions"),
    Route("POST", _NETWORK + "/threshold", "SetThreshold", file="inputs"),
    Route("GET", _NETWORK + "/save", "Save", Reply.FILE),
    Route("POST", _NETWORK + "/load", "Load", file="chunk"),
    Route("GET", _NETWORK + "/export", "Export", Reply.FILE),
    # Datasets.
    Route("GET", "/v1/datasets", "ListDatasets"),
    Route("POST", "/v1/datasets", "UploadDataset", file="table"),
    Route("GET", "/v1/datasets/{id}", "GetDataset"),
    Route("DELETE", "/v1/datasets/{id}", "DeleteDataset"),
    Route("POST", "/v1/preview", "PreviewTable", file="inputs"),
    # Training.
    Route("POST", _NETWORK + "/train", "Train", Reply.JOB, file="inputs"),
    Route("POST", _NETWORK + "/learn", "Learn", file="inputs"),
    Route("GET", "/v1/jobs", "ListJobs"),
    Route("GET", _JOB, "GetJob"),
    Route("DELETE", _JOB, "DeleteJob"),
    Route("GET", _JOB + "/events", "WatchJob", Reply.EVENTS),
    Route("POST", _JOB + "/cancel", "CancelJob"),
    # Watching, and outcomes.
    Route("GET", "/v1/traffic", "ListTraffic"),
    Route("GET", _NETWORK + "/monitor", "Monitor"),
    Route("GET", _NETWORK + "/drift", "ListDrift"),
    Route("GET", _NETWORK + "/log", "ExportLog", Reply.FILE, media_type="text/csv; charset=utf-8"),
    Route("PUT", _NETWORK + "/log", "SetLog"),
    Route("DELETE", _NETWORK + "/log", "DeleteLog"),
    Route("POST", _NETWORK + "/outcomes", "RecordOutcomes", file="inputs"),
    # Tokens.
    Route("GET", "/v1/tokens", "ListTokens"),
    Route("POST", "/v1/tokens", "CreateToken"),
    Route("DELETE", "/v1/tokens/{name}", "RevokeToken"),
    Route("POST", "/v1/console-links", "IssueConsoleLink"),
    # The store as a whole.
    Route("POST", "/v1/store/check", "CheckStore", Reply.EVENTS),
    Route("GET", "/v1/store/backup", "Backup", Reply.FILE),
    Route("POST", "/v1/store/restore", "Restore", file="chunk"),
]

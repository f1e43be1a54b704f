"""The catalogue's tables. Rows hold keys and a serialised message; times are seconds since 1970."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    TypeDecorator,
)

# The newest migration. A test holds the migrations and these tables to each other.
REVISION = "9"

metadata = MetaData()


class _Text(TypeDecorator[str]):
    """PostgreSQL's text cannot hold NUL, which a caller may put in an id. It becomes its symbol."""

    impl, cache_ok, python_type = String, True, str

    def process_bind_param(self, value: str | None, dialect: object) -> str | None:
        return value and value.replace("\0", "\N{SYMBOL FOR NULL}")


def _network_key() -> Column[str]:
    return Column("network_id", ForeignKey("networks.id", ondelete="CASCADE"), primary_key=True)


def _version_key() -> list[Column[Any] | ForeignKeyConstraint]:
    return [
        Column("network_id", _Text, primary_key=True),
        Column("version", Integer, primary_key=True),
        ForeignKeyConstraint(
            ["network_id", "version"], ["versions.network_id", "versions.number"], ondelete="CASCADE"
        ),
    ]


def _job_key() -> Column[str]:
    return Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


# One row.
overall = Table(
    "overall",
    metadata,
    Column("changes", BigInteger, nullable=False),  # to aliases, versions and tokens; servers poll it
    Column("changed_network", _Text, nullable=False),  # the name of the latest change's, if it has just one
    Column("dataset_hours", Double, nullable=False),
    Column("identity", _Text, nullable=False),  # a shared store's folder in its bucket
    Column("owner", _Text, nullable=False),  # this catalogue's name among its copies; see ownership.py
)

# Every blob that this catalogue has stored and not yet deleted.
blobs = Table(
    "blobs",
    metadata,
    Column("name", _Text, primary_key=True),
    Column("size", BigInteger, nullable=False),
    Column("checksum", _Text, nullable=False),  # SHA-256
    Column("free_at", Double),  # when it may be deleted; null while a row refers to it
)

# The stamps that this catalogue has lately left beside its blobs; see ownership.py.
stamps = Table(
    "stamps",
    metadata,
    Column("stamp", _Text, primary_key=True),
    Column("created", Double, nullable=False),
)

# Backups under way. No blob is deleted until they have all ended.
backups = Table(
    "backups",
    metadata,
    Column("id", _Text, primary_key=True),
    Column("ends", Double, nullable=False),
)

networks = Table(
    "networks",
    metadata,
    Column("id", _Text, primary_key=True),  # never reused, as a name may be
    Column("name", _Text, nullable=False, unique=True),
    Column("definition", LargeBinary, nullable=False),  # a CreateNetworkRequest, less its weights
    Column("implicit", Boolean, nullable=False),  # made by Train, so removed if that comes to nothing
    Column("last_version", Integer, nullable=False),
    Column("live_moves", Integer, nullable=False),
    Column("created", Double, nullable=False),
)

versions = Table(
    "versions",
    metadata,
    _network_key(),
    Column("number", Integer, primary_key=True),
    Column("blob", _Text, nullable=False),
    Column("message", LargeBinary, nullable=False),  # a Version
    Column("interim", Boolean, nullable=False),  # published in the midst of online learning
    Column("spared", Boolean, nullable=False),  # has or had an alias, so online learning does not delete it
)

# Each alias is a stack of moves: it points where the top one does, and a rollback pops that.
alias_moves = Table(
    "alias_moves",
    metadata,
    _network_key(),
    Column("alias", _Text, primary_key=True),
    Column("move", Integer, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("undone", Boolean, nullable=False),
    Column("created", Double, nullable=False),
)

# Every change to an alias, in order. An entry outlives its version.
alias_history = Table(
    "alias_history",
    metadata,
    _network_key(),
    Column("entry", Integer, primary_key=True),
    Column("alias", _Text, nullable=False),
    Column("version", Integer, nullable=False),  # 0 where the alias was removed
    Column("previous", Integer, nullable=False),
    Column("action", _Text, nullable=False),
    Column("author", _Text, nullable=False),
    Column("reason", _Text, nullable=False),
    Column("created", Double, nullable=False),
    Column("token_name", _Text, nullable=False, server_default=""),
)

# One row for each network that logs its predictions.
prediction_logs = Table(
    "prediction_logs",
    metadata,
    _network_key(),
    Column("id", _Text, nullable=False, unique=True),  # new each time that the log is turned on
    Column("id_column", _Text, nullable=False),
    Column("days", Double, nullable=False),
    Column("without_id", BigInteger, nullable=False),  # rows that were answered and not logged
    Column("dropped", BigInteger, nullable=False),
    Column("created", Double, nullable=False),
)

# The files that hold those predictions, and their outcomes.
log_segments = Table(
    "log_segments",
    metadata,
    Column("blob", _Text, primary_key=True),
    Column("log_id", ForeignKey("prediction_logs.id"), nullable=False, index=True),
    Column("kind", _Text, nullable=False),
    Column("entries", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("oldest", Double, nullable=False),
)

# What a version has answered in an hour or a day, as counts in the bins of its profile.
traffic = Table(
    "traffic",
    metadata,
    *_version_key(),
    Column("start", BigInteger, primary_key=True, index=True),
    Column("seconds", Integer, primary_key=True),
    Column("answered", BigInteger, nullable=False),  # rows
    Column("counts", LargeBinary, nullable=False),  # little-endian int64, compressed with zlib
)

# What each version's latest traffic was last found to be, so that lists need load no model.
drift_verdicts = Table(
    "drift_verdicts",
    metadata,
    *_version_key(),
    Column("message", LargeBinary, nullable=False),  # a DriftVerdict
)

datasets = Table(
    "datasets",
    metadata,
    Column("id", _Text, primary_key=True),
    Column("blob", _Text, nullable=False),
    Column("is_file", Boolean, nullable=False),  # otherwise a run of Table messages
    Column("size", BigInteger, nullable=False),
    Column("used", Double, nullable=False),
    Column("networks", _Text, nullable=False, server_default="*"),  # the pattern of the uploader's token
)

tokens = Table(
    "tokens",
    metadata,
    Column("name", _Text, primary_key=True),
    Column("digest", LargeBinary, nullable=False),  # the SHA-256 of its secret
    Column("role", _Text, nullable=False),
    Column("networks", _Text, nullable=False),  # a pattern of names
    Column("creator", _Text, nullable=False),
    Column("created", Double, nullable=False),
    Column("revoked", Double),
)

console_passes = Table(
    "console_passes",
    metadata,
    Column("digest", LargeBinary, primary_key=True),  # the SHA-256 of its secret
    Column("is_session", Boolean, nullable=False),  # or else it is a one-time code
    Column("token_name", _Text, nullable=False),
    Column("seal", LargeBinary, nullable=False),
    Column("ends", Double, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", _Text, primary_key=True),
    Column("network_id", _Text, nullable=False, index=True),  # outlives its network; see forgetting.py
    Column("network", _Text, nullable=False),
    Column("state", Integer, nullable=False, index=True),  # a JobState
    Column("request", LargeBinary, nullable=False),  # a TrainRequest whose tables are all datasets
    Column("message", LargeBinary, nullable=False),  # a Job
    Column("created", Double, nullable=False, index=True),
    Column("cancelling", Boolean, nullable=False),
    Column("local_owner", _Text, nullable=False),  # the local command that alone may run it, if any
    Column("live_moves", Integer, nullable=False),  # the network's, when the job was accepted
    Column("base_version", Integer, nullable=False),  # the live one when it first ran, or 0
    Column("claims", Integer, nullable=False),  # only the holder of the latest claim may write
    Column("deaths", Integer, nullable=False),
    Column("lease_ends", Double, nullable=False),
    Column("last_event", BigInteger, nullable=False),
    Column("heard", Double, nullable=False),  # from its worker, last; 0 while it waits for room on a cluster
)

job_events = Table(
    "job_events",
    metadata,
    _job_key(),
    Column("sequence", BigInteger, primary_key=True),
    Column("message", LargeBinary, nullable=False),  # a JobEvent
)

checkpoints = Table(
    "checkpoints",
    metadata,
    _job_key(),
    Column("member", Integer, primary_key=True),
    Column("blob", _Text, nullable=False),
)

# What each recent request id came to, written in the same transaction as its effect.
receipts = Table(
    "receipts",
    metadata,
    Column("key", _Text, primary_key=True),
    Column("reply", LargeBinary, nullable=False),
    Column("created", Double, nullable=False),
)

"""The first tables."""

import sqlalchemy as sql
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "datasets",
        sql.Column("id", sql.String(), nullable=False),
        sql.Column("blob", sql.String(), nullable=False),
        sql.Column("is_file", sql.Boolean(), nullable=False),
        sql.Column("size", sql.BigInteger(), nullable=False),
        sql.Column("used", sql.Double(), nullable=False),
        sql.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "jobs",
        sql.Column("id", sql.String(), nullable=False),
        sql.Column("network_id", sql.String(), nullable=False),
        sql.Column("network", sql.String(), nullable=False),
        sql.Column("state", sql.Integer(), nullable=False),
        sql.Column("request", sql.LargeBinary(), nullable=False),
        sql.Column("message", sql.LargeBinary(), nullable=False),
        sql.Column("created", sql.Double(), nullable=False),
        sql.Column("cancelling", sql.Boolean(), nullable=False),
        sql.Column("local_owner", sql.String(), nullable=False),
        sql.Column("live_moves", sql.Integer(), nullable=False),
        sql.Column("base_version", sql.Integer(), nullable=False),
        sql.Column("claims", sql.Integer(), nullable=False),
        sql.Column("deaths", sql.Integer(), nullable=False),
        sql.Column("lease_ends", sql.Double(), nullable=False),
        sql.Column("last_event", sql.BigInteger(), nullable=False),
        sql.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_jobs_created"), "jobs", ["created"], unique=False)
    op.create_index(op.f("ix_jobs_network_id"), "jobs", ["network_id"], unique=False)
    op.create_index(op.f("ix_jobs_state"), "jobs", ["state"], unique=False)
    op.create_table(
        "networks",
        sql.Column("id", sql.String(), nullable=False),
        sql.Column("name", sql.String(), nullable=False),
        sql.Column("definition", sql.LargeBinary(), nullable=False),
        sql.Column("implicit", sql.Boolean(), nullable=False),
        sql.Column("last_version", sql.Integer(), nullable=False),
        sql.Column("live_moves", sql.Integer(), nullable=False),
        sql.Column("created", sql.Double(), nullable=False),
        sql.PrimaryKeyConstraint("id"),
        sql.UniqueConstraint("name"),
    )
    op.create_table(
        "overall",
        sql.Column("changes", sql.BigInteger(), nullable=False),
        sql.Column("dataset_hours", sql.Double(), nullable=False),
    )
    op.create_table(
        "receipts",
        sql.Column("key", sql.String(), nullable=False),
        sql.Column("reply", sql.LargeBinary(), nullable=False),
        sql.Column("created", sql.Double(), nullable=False),
        sql.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "alias_moves",
        sql.Column("network_id", sql.String(), nullable=False),
        sql.Column("alias", sql.String(), nullable=False),
        sql.Column("move", sql.Integer(), nullable=False),
        sql.Column("version", sql.Integer(), nullable=False),
        sql.Column("undone", sql.Boolean(), nullable=False),
        sql.Column("created", sql.Double(), nullable=False),
        sql.ForeignKeyConstraint(["network_id"], ["networks.id"], ondelete="CASCADE"),
        sql.PrimaryKeyConstraint("network_id", "alias", "move"),
    )
    op.create_table(
        "checkpoints",
        sql.Column("job_id", sql.String(), nullable=False),
        sql.Column("member", sql.Integer(), nullable=False),
        sql.Column("blob", sql.String(), nullable=False),
        sql.ForeignKeyConstraint(["job_id"], ["jobs.id"], ondelete="CASCADE"),
        sql.PrimaryKeyConstraint("job_id", "member"),
    )
    op.create_table(
        "job_events",
        sql.Column("job_id", sql.String(), nullable=False),
        sql.Column("sequence", sql.BigInteger(), nullable=False),
        sql.Column("message", sql.LargeBinary(), nullable=False),
        sql.ForeignKeyConstraint(["job_id"], ["jobs.id"], ondelete="CASCADE"),
        sql.PrimaryKeyConstraint("job_id", "sequence"),
    )
    op.create_table(
        "versions",
        sql.Column("network_id", sql.String(), nullable=False),
        sql.Column("number", sql.Integer(), nullable=False),
        sql.Column("blob", sql.String(), nullable=False),
        sql.Column("message", sql.LargeBinary(), nullable=False),
        sql.Column("interim", sql.Boolean(), nullable=False),
        sql.Column("spared", sql.Boolean(), nullable=False),
        sql.ForeignKeyConstraint(["network_id"], ["networks.id"], ondelete="CASCADE"),
        sql.PrimaryKeyConstraint("network_id", "number"),
    )
    op.execute("INSERT INTO overall VALUES (0, 168)")

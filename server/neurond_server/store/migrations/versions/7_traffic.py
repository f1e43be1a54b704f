"""Summaries of live traffic, and each version's latest verdict on drift."""

import sqlalchemy as sql
from alembic import op

revision = "7"
down_revision = "6"


def _version_key() -> list[sql.schema.SchemaItem]:
    return [
        sql.Column("network_id", sql.String(), primary_key=True),
        sql.Column("version", sql.Integer(), primary_key=True),
        sql.ForeignKeyConstraint(
            ["network_id", "version"], ["versions.network_id", "versions.number"], ondelete="CASCADE"
        ),
    ]


def upgrade() -> None:
    op.create_table(
        "traffic",
        *_version_key(),
        sql.Column("start", sql.BigInteger(), primary_key=True, index=True),
        sql.Column("seconds", sql.Integer(), primary_key=True),
        sql.Column("answered", sql.BigInteger(), nullable=False),
        sql.Column("counts", sql.LargeBinary(), nullable=False),
    )
    op.create_table(
        "drift_verdicts", *_version_key(), sql.Column("message", sql.LargeBinary(), nullable=False)
    )

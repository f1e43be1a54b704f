"""Logs of predictions and their outcomes."""

import sqlalchemy as sql
from alembic import op

revision = "6"
down_revision = "5"


def upgrade() -> None:
    op.create_table(
        "prediction_logs",
        sql.Column(
            "network_id", sql.String(), sql.ForeignKey("networks.id", ondelete="CASCADE"), primary_key=True
        ),
        sql.Column("id", sql.String(), nullable=False, unique=True),
        sql.Column("id_column", sql.String(), nullable=False),
        sql.Column("days", sql.Double(), nullable=False),
        sql.Column("without_id", sql.BigInteger(), nullable=False),
        sql.Column("dropped", sql.BigInteger(), nullable=False),
        sql.Column("created", sql.Double(), nullable=False),
    )
    op.create_table(
        "log_segments",
        sql.Column("blob", sql.String(), primary_key=True),
        sql.Column("log_id", sql.String(), sql.ForeignKey("prediction_logs.id"), nullable=False, index=True),
        sql.Column("kind", sql.String(), nullable=False),
        sql.Column("entries", sql.BigInteger(), nullable=False),
        sql.Column("size", sql.BigInteger(), nullable=False),
        sql.Column("oldest", sql.Double(), nullable=False),
    )

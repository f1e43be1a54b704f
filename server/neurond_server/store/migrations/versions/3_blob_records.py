"""Records of blobs, and what tells a catalogue from its copies.

Blobs that are already there get their records from `Blobs.record_all`, since reading them all would hold up
this transaction for too long.
"""

import sqlalchemy as sql
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("overall", sql.Column("owner", sql.String(), nullable=False, server_default="first"))
    op.create_table(
        "blobs",
        sql.Column("name", sql.String(), primary_key=True),
        sql.Column("size", sql.BigInteger(), nullable=False),
        sql.Column("checksum", sql.String(), nullable=False),
        sql.Column("free_at", sql.Double()),
    )
    op.create_table(
        "stamps",
        sql.Column("stamp", sql.String(), primary_key=True),
        sql.Column("created", sql.Double(), nullable=False),
    )
    op.create_table(
        "backups",
        sql.Column("id", sql.String(), primary_key=True),
        sql.Column("ends", sql.Double(), nullable=False),
    )

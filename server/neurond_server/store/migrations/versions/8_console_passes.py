"""The one-time codes and the sessions by which browsers sign in to the console."""

import sqlalchemy as sql
from alembic import op

revision = "8"
down_revision = "7"


def upgrade() -> None:
    op.create_table(
        "console_passes",
        sql.Column("digest", sql.LargeBinary(), primary_key=True),
        sql.Column("is_session", sql.Boolean(), nullable=False),
        sql.Column("token_name", sql.String(), nullable=False),
        sql.Column("seal", sql.LargeBinary(), nullable=False),
        sql.Column("ends", sql.Double(), nullable=False),
    )

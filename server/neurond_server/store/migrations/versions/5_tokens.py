"""Named tokens, the pattern that each dataset belongs to, and the token behind each move of an alias."""

import sqlalchemy as sql
from alembic import op

revision = "5"
down_revision = "4"


def upgrade() -> None:
    op.create_table(
        "tokens",
        sql.Column("name", sql.String(), primary_key=True),
        sql.Column("digest", sql.LargeBinary(), nullable=False),
        sql.Column("role", sql.String(), nullable=False),
        sql.Column("networks", sql.String(), nullable=False),
        sql.Column("creator", sql.String(), nullable=False),
        sql.Column("created", sql.Double(), nullable=False),
        sql.Column("revoked", sql.Double()),
    )
    op.add_column("datasets", sql.Column("networks", sql.String(), nullable=False, server_default="*"))
    op.add_column("alias_history", sql.Column("token_name", sql.String(), nullable=False, server_default=""))

"""What a store needs to be shared between machines."""

import sqlalchemy as sql
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("overall", sql.Column("identity", sql.String(), nullable=False, server_default=""))
    op.add_column("jobs", sql.Column("heard", sql.Double(), nullable=False, server_default="0"))
    if op.get_bind().dialect.name == "postgresql":  # sort as SQLite does, whatever the database's locale
        for table, column in (("networks", "name"), ("alias_moves", "alias")):
            op.alter_column(table, column, type_=sql.String(collation="C"))

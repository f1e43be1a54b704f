"""Which network the latest change concerns, so that servers need check no other."""

import sqlalchemy as sql
from alembic import op

revision = "9"
down_revision = "8"


def upgrade() -> None:
    op.add_column("overall", sql.Column("changed_network", sql.String(), nullable=False, server_default=""))

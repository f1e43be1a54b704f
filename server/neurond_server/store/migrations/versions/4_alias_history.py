"""The history of aliases, begun from the moves that the store already holds."""

import sqlalchemy as sql
from alembic import op

revision = "4"
down_revision = "3"

# Earlier stores kept no record of a rollback but the moves that it undid.
_EARLIER_MOVES = """
INSERT INTO alias_history (network_id, entry, alias, version, previous, action, author, reason, created)
SELECT network_id, ROW_NUMBER() OVER (PARTITION BY network_id ORDER BY created, alias, move), alias, version,
       0, '', '', CASE WHEN undone THEN 'later undone' ELSE '' END, created
FROM alias_moves
"""


def upgrade() -> None:
    op.create_table(
        "alias_history",
        sql.Column(
            "network_id", sql.String(), sql.ForeignKey("networks.id", ondelete="CASCADE"), primary_key=True
        ),
        sql.Column("entry", sql.Integer(), primary_key=True),
        sql.Column("alias", sql.String(), nullable=False),
        sql.Column("version", sql.Integer(), nullable=False),
        sql.Column("previous", sql.Integer(), nullable=False),
        sql.Column("action", sql.String(), nullable=False),
        sql.Column("author", sql.String(), nullable=False),
        sql.Column("reason", sql.String(), nullable=False),
        sql.Column("created", sql.Double(), nullable=False),
    )
    op.execute(_EARLIER_MOVES)

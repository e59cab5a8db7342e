"""Large results in pieces. Those that are stored whole stay so."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column(
        "calls", sa.Column("bytes_in_pieces", sa.BigInteger(), nullable=False, server_default="0")
    )
    op.create_table(
        "pieces",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("call", sa.Integer(), nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id", "call", "start"),
    )

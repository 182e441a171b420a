"""Images that the live service received."""

from alembic import op
from sqlalchemy import Column, DateTime, ForeignKey, Integer

revision = "v3_arrivals"
down_revision = "2"


def upgrade() -> None:
    with op.batch_alter_table(
        "files", recreate="always", table_kwargs={"sqlite_autoincrement": True}
    ):
        pass
    op.create_table(
        "arrivals",
        Column("file_id", Integer, ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
        Column("received_at", DateTime, nullable=False, index=True),
    )

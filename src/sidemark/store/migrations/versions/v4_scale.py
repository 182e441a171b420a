"""What keeps a large store quick: marks of what to judge again, votes, statuses and counts."""

from alembic import op
from sqlalchemy import Column, ForeignKey, LargeBinary, text

from sidemark.store.sql import Integer, Text

revision = "4"
down_revision = "3"


def upgrade() -> None:
    _judging()
    _site()


def _judging() -> None:
    op.create_table(
        "facts",
        Column("name", Text, primary_key=True),
        Column("value", LargeBinary, nullable=False),
    )
    op.create_table(
        "changes",
        Column("id", Integer, primary_key=True),
        Column("file_id", Integer),
        *(Column(name, Text) for name in ("study_instance_uid", "sop_instance_uid")),
    )
    op.create_table("stale", _of_a_file())
    op.create_table(
        "votes", _of_a_file(), Column("station", Text, nullable=False), Column("side", Text)
    )
    op.create_index("ix_votes_station", "votes", ["station", "side"])
    op.create_index("ix_decisions_sop_instance_uid", "decisions", ["sop_instance_uid"])


def _site() -> None:
    op.drop_table("decision_grounds")  # worked out from other rows, as the statuses now are
    op.add_column("findings", Column("status", Text))
    for name in ("verdict", "worklist", "rates"):
        op.drop_index(f"ix_findings_{name}")
    order = ("verdict", "automatic", "study_date", "file_id")
    op.create_index("ix_findings_worklist", "findings", [*order, "station", "body_part", "status"])
    op.create_index("ix_findings_status", "findings", ["status", "study_date", "file_id"])
    read = ("station", "body_part", "study_date", "verdict", "automatic", "marker", "mirrored")
    op.create_index("ix_findings_rates", "findings", [text("substr(study_date, 1, 7)"), *read])
    counted = (
        "conflicts", "to_confirm", "automatic", "unmarked", "ok", "unreadable", "not_applicable",
        "mirrored", "no_marker",
    )  # fmt: skip
    op.create_table(
        "monthly_counts",
        *(Column(name, Text, primary_key=True) for name in ("month", "station", "body_part")),
        *(Column(name, Integer, nullable=False) for name in counted),
    )
    op.create_index("ix_alerts_open", "alerts", ["closed_as", "id", "raised_at"])


def _of_a_file() -> Column[int]:
    return Column("file_id", Integer, ForeignKey("files.id", ondelete="CASCADE"), primary_key=True)

"""Alerts, their deliveries, and the digests that tie received studies to a patient."""

from alembic import op
from sqlalchemy import Boolean, Column, DateTime, ForeignKey, Integer, Text, UniqueConstraint

revision = "v4_alerts"
down_revision = "v3_arrivals"


def upgrade() -> None:
    texts = ("study", "cause", "station", "body_part", "reason")
    op.create_table(
        "alerts",
        Column("id", Integer, primary_key=True),
        *(Column(name, Text, nullable=False) for name in texts),
        Column("file_id", Integer, ForeignKey("files.id", ondelete="SET NULL"), index=True),
        Column("seen_at", DateTime, nullable=False),
        Column("raised_at", DateTime, index=True),
        Column("closed_as", Text),
        Column("closed_by", Text),
        Column("closed_at", DateTime),
        UniqueConstraint("study", "cause", name="uq_alerts_study"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "deliveries",
        Column("alert_id", Integer, ForeignKey("alerts.id", ondelete="CASCADE"), primary_key=True),
        Column("destination", Text, primary_key=True),
        Column("due_at", DateTime, nullable=False),
        Column("in_digest", Boolean, nullable=False),
        Column("delivered_at", DateTime),
    )
    op.create_index(
        "ix_deliveries_pending", "deliveries", ["delivered_at", "destination", "due_at"]
    )
    op.create_table(
        "study_patients",
        Column("study_instance_uid", Text, primary_key=True),
        Column("digest", Text, primary_key=True),
    )
    op.create_index("ix_journal_decision_id", "journal", ["decision_id"])

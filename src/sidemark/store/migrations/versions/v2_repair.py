"""Decisions, samples, and the journal of what was written."""

from alembic import op
from sqlalchemy import Boolean, Column, DateTime, ForeignKey, LargeBinary

from sidemark.store.sql import Integer, Text

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.create_table(
        "decisions",
        Column("id", Integer, primary_key=True),
        Column("location", LargeBinary, nullable=False, index=True),
        Column("study_instance_uid", Text, nullable=False, index=True),
        *_required("sop_instance_uid", "stamp", "evidence", "action", "person", "reason"),
        Column("side", Text),
        Column("at", DateTime, nullable=False),
    )
    op.create_table(
        "samples",
        Column("id", Integer, primary_key=True),
        Column("population", Integer, nullable=False),
        Column("drawn_at", DateTime, nullable=False),
        Column("checked_by", Text),
        Column("checked_at", DateTime),
    )
    op.create_table(
        "sampled",
        Column("sample_id", Integer, ForeignKey("samples.id"), primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("location", LargeBinary, nullable=False),
        *_required("study_instance_uid", "sop_instance_uid", "side"),
    )
    op.create_table(
        "runs",
        Column("id", Integer, primary_key=True),
        *_required("action", "request"),
        Column("destination", Text),
        Column("undoes", Integer),
        Column("started_at", DateTime, nullable=False),
        Column("finished_at", DateTime),
    )
    indexed = ("batch", "state", "study_instance_uid")
    op.create_table(
        "journal",
        Column("id", Integer, primary_key=True),
        Column("run_id", Integer, ForeignKey("runs.id"), nullable=False),
        *(Column(name, Text, nullable=False, index=True) for name in indexed),
        *(Column(name, LargeBinary, nullable=False) for name in ("path", "location")),
        Column("source", LargeBinary, nullable=False, index=True),
        *_required("source_stamp", "stamp", "series_instance_uid", "sop_instance_uid"),
        *_required("before", "after", "patch", "old_digest", "new_digest"),
        Column("created", Boolean, nullable=False),
        Column("side", Text),
        Column("decision_id", Integer, ForeignKey("decisions.id")),
        Column("undone_by", Integer, ForeignKey("runs.id")),
    )
    op.create_index("ix_journal_run_id", "journal", ["run_id", "state"])


def _required(*names: str) -> list[Column[str]]:
    return [Column(name, Text, nullable=False) for name in names]

"""Evidence, findings and station holds."""

from alembic import op
from sqlalchemy import Boolean, Column, DateTime, Float, ForeignKey, LargeBinary

from sidemark.store.sql import Integer, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "scans",
        Column("id", Integer, primary_key=True),
        *(Column(name, LargeBinary, nullable=False) for name in ("root", "given")),
        Column("started_at", DateTime, nullable=False),
        Column("finished_at", DateTime),
    )
    op.create_table(
        "files",
        Column("id", Integer, primary_key=True),
        Column("location", LargeBinary, nullable=False, unique=True),
        Column("scan_id", Integer, ForeignKey("scans.id"), nullable=False, index=True),
        Column("stamp", Text, nullable=False),
        *(Column(name, Text) for name in ("examined_with", "kind", "header", "reading", "error")),
        *(Column(name, Text, index=True) for name in ("study_instance_uid", "sop_instance_uid")),
    )
    op.create_table(
        "state_markers",
        Column("id", Integer, primary_key=True),
        Column("file_id", Integer, _of_a_file(), nullable=False, index=True),
        Column("sop_instance_uid", Text, nullable=False, index=True),
        Column("marker", Text, nullable=False),
    )
    required = ("verdict", "reason", "markers", "study_date", "accession_number")
    optional = ("proposal", "recorded", "described", "marker", "study_side", "body_part", "limbs")
    op.create_table(
        "findings",
        Column("file_id", Integer, _of_a_file(), primary_key=True),
        *(Column(name, Text, nullable=False) for name in required),
        *(Column(name, Text) for name in optional),
        *(Column(name, Boolean, nullable=False) for name in ("automatic", "mirrored")),
        Column("confidence", Float, nullable=False),
        Column("station", Text, nullable=False, index=True),
    )
    op.create_index("ix_findings_verdict", "findings", ["verdict", "automatic"])
    op.create_table(
        "stations",
        Column("name", Text, primary_key=True),
        *(Column(name, Integer, nullable=False) for name in ("left_studies", "right_studies")),
    )
    op.create_table(
        "station_events",
        Column("id", Integer, primary_key=True),
        Column("station", Text, nullable=False, index=True),
        Column("held", Boolean, nullable=False),
        *(Column(name, Text) for name in ("side", "person")),
        Column("note", Text, nullable=False),
        Column("at", DateTime, nullable=False),
    )


def _of_a_file() -> ForeignKey:
    return ForeignKey("files.id", ondelete="CASCADE")

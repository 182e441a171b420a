"""The tables. A change here needs a migration in `migrations/versions`.

`files` and `state_markers` hold evidence, which is slow to get. `findings` and `stations` are
worked out from it afresh. `station_events` records decisions, and is only ever added to.
"""

from enum import StrEnum

from sqlalchemy import (
    Boolean,
    Column,
    DateTime,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)


class Kind(StrEnum):
    DICOM = "dicom"
    """Or a file that may be, but cannot be read."""
    STRAY = "stray"
    UNLISTED = "unlisted"
    """A folder that cannot be listed, or a link to nothing."""


metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

# Locations are bytes because a file name need not be text in any encoding. Times are UTC.
scans = Table(
    "scans",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("root", LargeBinary, nullable=False),
    Column("given", LargeBinary, nullable=False),  # the root as the user spelt it
    Column("started_at", DateTime, nullable=False),
    Column("finished_at", DateTime),
)

files = Table(
    "files",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("location", LargeBinary, nullable=False, unique=True),
    Column("scan_id", ForeignKey("scans.id"), nullable=False, index=True),  # the last to see it
    Column("stamp", Text, nullable=False),
    Column("examined_with", Text),  # version, model and alphabet; null until examined
    Column("kind", Text),
    Column("study_instance_uid", Text, index=True),
    Column("sop_instance_uid", Text, index=True),
    Column("header", Text),  # JSON
    Column("reading", Text),  # JSON
    Column("error", Text),
)

state_markers = Table(
    "state_markers",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("file_id", ForeignKey("files.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("sop_instance_uid", Text, nullable=False, index=True),  # of the image that it marks
    Column("marker", Text, nullable=False),  # JSON
)

findings = Table(
    "findings",
    metadata,
    Column("file_id", ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
    Column("verdict", Text, nullable=False),
    Column("proposal", Text),
    Column("automatic", Boolean, nullable=False),
    Column("reason", Text, nullable=False),
    Column("recorded", Text),
    Column("described", Text),
    Column("marker", Text),
    Column("confidence", Float, nullable=False),
    Column("markers", Text, nullable=False),  # JSON, with those of presentation states
    Column("mirrored", Boolean, nullable=False),
    Column("study_side", Text),
    Column("body_part", Text),
    Column("limbs", Text),
    Column("station", Text, nullable=False, index=True),
    Column("study_date", Text, nullable=False),
    Column("accession_number", Text, nullable=False),
    Index("ix_findings_verdict", "verdict", "automatic"),
)

stations = Table(
    "stations",
    metadata,
    Column("name", Text, primary_key=True),
    Column("left_studies", Integer, nullable=False),
    Column("right_studies", Integer, nullable=False),
)

station_events = Table(
    "station_events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("station", Text, nullable=False, index=True),
    Column("held", Boolean, nullable=False),
    Column("side", Text),  # the implausibly common side, if there was one
    Column("person", Text),  # null when the audit itself placed the hold
    Column("note", Text, nullable=False),
    Column("at", DateTime, nullable=False),
)

"""Accounts, the access log, and the review site's indexes."""

from alembic import op
from sqlalchemy import Column, DateTime, ForeignKey, Integer, Text, text

revision = "v5_accounts"
down_revision = "v4_alerts"


def upgrade() -> None:
    op.create_table(
        "accounts",
        Column("name", Text, primary_key=True),
        Column("role", Text, nullable=False),
        Column("password_hash", Text),
        Column("created_at", DateTime, nullable=False),
    )
    op.create_table(
        "passes",
        Column("id", Integer, primary_key=True),
        Column("digest", Text, nullable=False, unique=True),
        Column("account", Text, ForeignKey("accounts.name", ondelete="CASCADE"), nullable=False),
        Column("kind", Text, nullable=False),
        *(Column(f"{event}_at", DateTime, nullable=False) for event in ("created", "used")),
        Column("expires_at", DateTime, nullable=False),
    )
    op.create_table(
        "access_log",
        Column("id", Integer, primary_key=True),
        Column("at", DateTime, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("account", "address", "event")),
        Column("case_id", Integer),
        Column("study_digest", Text),
    )
    decision = ForeignKey("decisions.id", ondelete="CASCADE")
    op.create_table(
        "decision_grounds",
        Column("decision_id", Integer, decision, primary_key=True),
        Column("grounds", Text, nullable=False),
    )
    order = ("verdict", "automatic", "study_date", "file_id")
    op.create_index("ix_findings_worklist", "findings", [*order, "station", "body_part"])
    op.create_index("ix_findings_accession_number", "findings", ["accession_number", *order])
    op.create_index("ix_findings_body_part", "findings", ["body_part"])
    counted = ("station", "body_part", "verdict", "marker", "mirrored", "study_date")
    op.create_index("ix_findings_rates", "findings", [text("substr(study_date, 1, 7)"), *counted])

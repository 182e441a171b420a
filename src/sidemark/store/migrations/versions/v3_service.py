"""What the live service adds: arrivals, alerts, accounts, and the review site's indexes."""

from alembic import op
from sqlalchemy import Boolean, Column, DateTime, ForeignKey, UniqueConstraint, text

from sidemark.store.sql import Integer, Text

revision = "3"
down_revision = "2"


def upgrade() -> None:
    _arrivals()
    _alerts()
    _accounts()
    _review()


def _arrivals() -> None:
    # SQLite adds AUTOINCREMENT only by rebuilding the table. The caller turns foreign keys off.
    if op.get_bind().dialect.name == "sqlite":
        with op.batch_alter_table(
            "files", recreate="always", table_kwargs={"sqlite_autoincrement": True}
        ):
            pass
    op.create_table(
        "arrivals",
        Column("file_id", Integer, ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
        Column("received_at", DateTime, nullable=False, index=True),
    )
    op.create_table(
        "study_patients",
        Column("study_instance_uid", Text, primary_key=True),
        Column("digest", Text, primary_key=True),
    )
    op.create_index("ix_journal_decision_id", "journal", ["decision_id"])


def _alerts() -> None:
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


def _accounts() -> None:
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


def _review() -> None:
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

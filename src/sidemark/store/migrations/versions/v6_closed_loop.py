"""What a site teaches Sidemark, its orders, and the way of a decision to the archive."""

from alembic import op
from sqlalchemy import Column, DateTime, UniqueConstraint, text

from sidemark.store.sql import Integer, Text

revision = "6"
down_revision = "5"


def upgrade() -> None:
    _orders()
    _single_sign_on()


def _orders() -> None:
    always = ("accession_key", "digest", "accession_number", "action", "procedure")
    by_hl7 = ("sender", "placer_number", "filler_number", "procedure_id", "patient_digests")
    op.create_table(
        "orders",
        Column("id", Integer, primary_key=True),
        *(Column(name, Text, nullable=False) for name in always),
        *(Column(name, Text) for name in by_hl7),
        *(Column(name, DateTime, nullable=False) for name in ("sent_at", "stored_at")),
        UniqueConstraint("accession_key", "digest"),
    )
    for name in ("placer_number", "filler_number"):
        given = text(f"{name} IS NOT NULL")
        op.create_index(
            f"ix_orders_{name}", "orders", [name], sqlite_where=given, postgresql_where=given
        )
    key = text("ltrim(upper(accession_number), '0')")
    op.create_index("ix_findings_accession_key", "findings", [key])


def _single_sign_on() -> None:
    op.add_column("accounts", Column("subject", Text))
    op.create_index("ix_accounts_subject", "accounts", ["subject"], unique=True)

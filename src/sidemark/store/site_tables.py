"""The review site's tables and indexes. A change here needs a migration."""

from sqlalchemy import Column, DateTime, ForeignKey, Index, Integer, Table, Text, func, text

from sidemark.store.schema import findings, metadata

accounts = Table(
    "accounts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("password_hash", Text),  # argon2; null where the account has only tokens
    Column("created_at", DateTime, nullable=False),
)

passes = Table(
    "passes",  # sessions and API tokens
    metadata,
    Column("id", Integer, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),  # of the secret, which is never stored
    Column("account", ForeignKey("accounts.name", ondelete="CASCADE"), nullable=False),
    Column("kind", Text, nullable=False),
    Column("created_at", DateTime, nullable=False),
    Column("used_at", DateTime, nullable=False),
    Column("expires_at", DateTime, nullable=False),
)

access_log = Table(
    "access_log",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("at", DateTime, nullable=False),
    Column("account", Text, nullable=False),  # outlives the account
    Column("address", Text, nullable=False),
    Column("event", Text, nullable=False),
    Column("case_id", Integer),
    Column("study_digest", Text),  # so that the log holds no UID, and yet can be searched by one
)

decision_grounds = Table(
    "decision_grounds",  # lets a query tell, without the rules, that an approval still stands
    metadata,
    Column("decision_id", ForeignKey("decisions.id", ondelete="CASCADE"), primary_key=True),
    Column("grounds", Text, nullable=False),
)

# Written with literals, since SQLite uses an index only for the very same expression.
STUDY_MONTH = func.substr(findings.c.study_date, text("1"), text("7"))

_WORKLIST_ORDER = findings.c["verdict", "automatic", "study_date", "file_id"]
Index("ix_findings_worklist", *_WORKLIST_ORDER, *findings.c["station", "body_part"])
Index("ix_findings_accession_number", findings.c.accession_number, *_WORKLIST_ORDER)
Index("ix_findings_body_part", findings.c.body_part)
Index(
    "ix_findings_rates",
    STUDY_MONTH,
    *findings.c["station", "body_part", "verdict", "marker", "mirrored", "study_date"],
)

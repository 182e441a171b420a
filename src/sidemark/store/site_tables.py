"""The review site's tables and indexes. A change here needs a migration."""

from sqlalchemy import Column, DateTime, ForeignKey, Index, Table, func, text

from sidemark.store.schema import findings, metadata
from sidemark.store.sql import Integer, Text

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

_CHECKED = "verdict NOT IN ('unreadable', 'not_applicable')"
COUNTED = {
    # Conditions on `findings`, as text because triggers hold them too.
    "conflicts": "verdict = 'conflict'",
    "to_confirm": "verdict = 'missing' AND NOT automatic",
    "automatic": "automatic",
    "unmarked": "verdict = 'unmarked'",
    "ok": "verdict = 'ok'",
    "unreadable": "verdict = 'unreadable'",
    "not_applicable": "verdict = 'not_applicable'",
    "mirrored": f"mirrored AND {_CHECKED}",
    "no_marker": f"marker IS NULL AND {_CHECKED}",
}

monthly_counts = Table(
    "monthly_counts",  # of the findings; a key is empty where they give none
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("month", "station", "body_part")),
    *(Column(name, Integer, nullable=False) for name in COUNTED),
)

# Written with literals, since an index is used only for the very same expression.
STUDY_MONTH = func.substr(findings.c.study_date, text("1"), text("7"))

_WORKLIST_ORDER = findings.c["verdict", "automatic", "study_date", "file_id"]
Index("ix_findings_worklist", *_WORKLIST_ORDER, *findings.c["station", "body_part", "status"])
Index("ix_findings_status", *findings.c["status", "study_date", "file_id"])
Index("ix_findings_accession_number", findings.c.accession_number, *_WORKLIST_ORDER)
Index("ix_findings_body_part", findings.c.body_part)
Index(
    "ix_findings_rates",
    STUDY_MONTH,
    *findings.c["station", "body_part", "study_date", "verdict", "automatic", "marker", "mirrored"],
)

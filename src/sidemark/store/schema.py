"""Defines the tables, and reads and writes the few facts that a database records about itself.

A change here needs a migration in `migrations/versions`. `files` and `state_markers` hold evidence,
which is slow to get. `findings`, `votes` and `stations` are worked out from it. `station_events`
records decisions, and is only ever added to. `decisions`, `samples`, `runs` and `journal` outlive
files and findings, so they refer to neither.
"""

from enum import StrEnum

from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    DateTime,
    Float,
    ForeignKey,
    Index,
    LargeBinary,
    MetaData,
    Table,
    UniqueConstraint,
    bindparam,
    false,
    func,
    select,
    text,
)

from sidemark.laterality.findings import Tier, Verdict
from sidemark.store.sql import Integer, Text, upsert


class FileKind(StrEnum):
    DICOM = "dicom"  # or a file that may be, but cannot be read
    STRAY = "stray"
    UNLISTED = "unlisted"  # a folder that cannot be listed, or a link to nothing
    CHANGED = "changed"  # or gone, since its evidence was saved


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
    Column("extent", Text),  # JSON: how far it had got when it last judged
)

files = Table(
    "files",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("location", LargeBinary, nullable=False, unique=True),
    Column("scan_id", ForeignKey("scans.id"), nullable=False, index=True),  # the last to see it
    Column("stamp", Text, nullable=False),
    Column("examined_with", Text),  # version, model, alphabet and method; null until examined
    Column("kind", Text),  # null until it is first read
    Column("study_instance_uid", Text, index=True),
    Column("sop_instance_uid", Text, index=True),
    Column("header", Text),  # JSON
    Column("reading", Text),  # JSON
    Column("error", Text),
    Column("operator", Text),  # Operators' Name, which only approvers are shown
    Column("patient", Text, index=True),  # a keyed digest, the same in each of a patient's studies
    Column("patient_id", Text),  # a keyed digest of the ID alone, as an order has
    Column("resent", Boolean),  # true from when another version arrives until it is read again
    sqlite_autoincrement=True,  # a link to a removed case must not open another
)
IS_RESENT = text("resent IS NOT NULL")
Index("ix_files_resent", files.c.resent, sqlite_where=IS_RESENT, postgresql_where=IS_RESENT)

superseded = Table(
    "superseded",  # copies that have no finding, each with the one that is the case in its place
    metadata,
    Column("file_id", ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
    Column("by_id", ForeignKey("files.id", ondelete="CASCADE"), nullable=False, index=True),
)

listed_studies = Table(
    "listed_studies",  # what an archive has listed, by which an imported study is known to be new
    metadata,
    Column("digest", Integer, primary_key=True, autoincrement=False),  # 63 bits, and no UID
    Column("scan_id", Integer, nullable=False),  # it counts once that has finished
)

turns = Table(
    "turns",  # the order in which a folder's audit reads its files, from the highest place down
    metadata,
    Column("file_id", ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
    Column("place", Text, nullable=False),
    Index("ix_turns_place", "place", "file_id"),
)

RECEIVED = 0
"""It is the id of the scan that holds every received file. It comes before any audit's, and is
always finished. Its root is the service's storage."""

# The queues are in that storage and not here, so that receiving never waits for the database.
arrivals = Table(
    "arrivals",
    metadata,
    Column("file_id", ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
    Column("received_at", DateTime, nullable=False, index=True),  # the first time
    Column("latest_at", DateTime),  # null before format 6, as are the next two
    Column("pixels", Text),  # a digest
    Column("exposure", Text),  # a digest of when and how it was made
    Column("replaced_by", Integer),  # the file that holds the same image under a new UID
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
    Column("status", Text),  # null unless a decision gives it another than it would have
    Column("failed_sample", Integer),  # but for whose failure it would be automatic
    Column("route", Text),
    Column("obstacle", Text),
    Column("site_reading", Text),  # JSON, as the site's profile reads it; null with no profile
)

features = Table(
    "features",  # what the networks made of an image, for `learn` and for its profile
    metadata,
    Column("file_id", ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
    Column("content", LargeBinary, nullable=False),  # JSON, compressed
)

trials = Table(
    "trials",  # of the self-test: one for each limb image that records a side
    metadata,
    Column("file_id", ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
    Column("study", Integer, nullable=False),  # the id of one of its files
    *(Column(name, Text, nullable=False) for name in ("station", "body_part", "month", "recorded")),
    *(Column(name, Text) for name in ("route", "side")),  # null if nothing would be written
    *(Column(name, Boolean, nullable=False) for name in ("typed", "written")),
)

profiles = Table(
    "profiles",  # only ever added to
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),  # its version
    Column("content", Text, nullable=False),  # JSON
    Column("change", Text, nullable=False),
    Column("person", Text),  # null where `learn` adopted it
    Column("at", DateTime, nullable=False),
)

votes = Table(
    "votes",  # one for each study and station, kept with one of its images there
    metadata,
    Column("file_id", ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
    Column("station", Text, nullable=False),
    Column("side", Text),
    Index("ix_votes_station", "station", "side"),
)

changes = Table(
    "changes",  # a file as it was or has become, or the image that a changed marker is on
    metadata,
    Column("id", Integer, primary_key=True),
    Column("file_id", Integer),
    Column("study_instance_uid", Text),
    Column("sop_instance_uid", Text),
)

stale = Table(
    "stale",  # files whose study must be judged again
    metadata,
    Column("file_id", ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
)

facts = Table(
    "facts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", LargeBinary, nullable=False),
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

decisions = Table(
    "decisions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("location", LargeBinary, nullable=False, index=True),
    Column("study_instance_uid", Text, nullable=False, index=True),
    Column("sop_instance_uid", Text, nullable=False, index=True),
    Column("stamp", Text, nullable=False),  # of the file that was seen; follows our own writes
    Column("evidence", Text, nullable=False),  # a digest of the finding that was seen
    Column("action", Text, nullable=False),
    Column("side", Text),
    Column("person", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("at", DateTime, nullable=False),
)

samples = Table(
    "samples",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("population", Integer, nullable=False),
    Column("drawn_at", DateTime, nullable=False),
    Column("checked_by", Text),
    Column("checked_at", DateTime),
    Column("filters", Text),  # JSON; null for a sample from before they were recorded
)

sample_events = Table(
    "sample_events",  # a sample's failure, its cause, and the lifting of its hold
    metadata,
    Column("id", Integer, primary_key=True),
    Column("sample_id", ForeignKey("samples.id"), nullable=False),
    Column("state", Text, nullable=False),
    Column("person", Text, nullable=False),
    Column("note", Text, nullable=False),
    Column("at", DateTime, nullable=False),
)

sampled = Table(
    "sampled",
    metadata,
    Column("sample_id", ForeignKey("samples.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("location", LargeBinary, nullable=False),
    Column("study_instance_uid", Text, nullable=False),
    Column("sop_instance_uid", Text, nullable=False),
    Column("side", Text, nullable=False),
    Column("wrong", Boolean, nullable=False, server_default=false()),
    Column("shown", Boolean),  # whether the site had its picture; null until it is checked there
)

runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("action", Text, nullable=False),
    Column("request", Text, nullable=False),  # JSON: the same request resumes an unfinished run
    Column("destination", Text),  # JSON: where a fix wrote
    Column("undoes", Integer),
    Column("started_at", DateTime, nullable=False),
    Column("finished_at", DateTime),
)

journal = Table(
    "journal",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", ForeignKey("runs.id"), nullable=False),
    Column("batch", Text, nullable=False, index=True),  # rows that stand or fall together
    Column("state", Text, nullable=False, index=True),
    Column("path", LargeBinary, nullable=False),  # of the audited image, as the audit names it
    Column("source", LargeBinary, nullable=False, index=True),  # its location
    Column("source_stamp", Text, nullable=False),
    Column("location", LargeBinary, nullable=False),  # what is written: the source, or a copy
    Column("stamp", Text, nullable=False),  # the last known of `location`; empty if it was absent
    Column("created", Boolean, nullable=False),
    Column("study_instance_uid", Text, nullable=False, index=True),
    Column("series_instance_uid", Text, nullable=False),
    Column("sop_instance_uid", Text, nullable=False),
    Column("side", Text),  # null where the image only made way for another's side
    Column("decision_id", ForeignKey("decisions.id")),  # null where no person approved it
    Column("before", Text, nullable=False),  # JSON
    Column("after", Text, nullable=False),  # JSON
    Column("patch", Text, nullable=False),  # JSON: the header bytes that differ
    Column("old_digest", Text, nullable=False),
    Column("new_digest", Text, nullable=False),
    Column("undone_by", ForeignKey("runs.id")),
    Column("profile", Integer),  # the version that was in use, if any
    Column("written_at", DateTime),  # null before format 6
    Column("undone_at", DateTime),
    Index("ix_journal_run_id", "run_id", "state"),
)

write_backs = Table(
    "write_backs",  # what the service is still to write to the PACS, or to undo there
    metadata,
    Column("study_instance_uid", Text, primary_key=True),
    Column("sop_instance_uid", Text, primary_key=True),
    Column("decision_id", Integer, nullable=False),
    Column("undo", Boolean, nullable=False),
    Column("due_at", DateTime, nullable=False, index=True),
    Column("failures", Integer, nullable=False),
    Column("cause", Text),
)

alerts = Table(
    "alerts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("study", Text, nullable=False),  # its UID, or what stands in for a missing one
    Column("cause", Text, nullable=False),  # with ":ID" after it, once it has made way for another
    Column("file_id", ForeignKey("files.id", ondelete="SET NULL"), index=True),
    Column("station", Text, nullable=False),
    Column("body_part", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("seen_at", DateTime, nullable=False),
    Column("raised_at", DateTime, index=True),  # null while it waits for a presentation state
    Column("closed_as", Text),
    Column("closed_by", Text),
    Column("closed_at", DateTime),
    UniqueConstraint("study", "cause"),
    Index("ix_alerts_open", "closed_as", "id", "raised_at"),
    sqlite_autoincrement=True,  # a message in flight must not be credited to a later alert
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("alert_id", ForeignKey("alerts.id", ondelete="CASCADE"), primary_key=True),
    Column("destination", Text, primary_key=True),  # a digest of its URL
    Column("due_at", DateTime, nullable=False),
    Column("in_digest", Boolean, nullable=False),
    Column("delivered_at", DateTime),
    Index("ix_deliveries_pending", "delivered_at", "destination", "due_at"),
)

study_patients = Table(
    "study_patients",
    metadata,
    Column("study_instance_uid", Text, primary_key=True),
    Column("digest", Text, primary_key=True),  # of the Patient ID, salted with the study's UID
)

orders = Table(
    "orders",  # each HL7 message's word on an order, and each row of an export from the RIS
    metadata,
    Column("id", Integer, primary_key=True),
    Column("accession_key", Text, nullable=False),  # as `ACCESSION_KEY`; empty if it gave none
    Column("digest", Text, nullable=False),  # the same for a repeat
    Column("accession_number", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("procedure", Text, nullable=False),  # JSON
    Column("sender", Text),  # null for a row of an export, as are the next three
    Column("placer_number", Text),
    Column("filler_number", Text),
    Column("procedure_id", Text),
    Column("patient_digests", Text),  # of its Patient IDs, as in `files.patient_id`
    Column("sent_at", DateTime, nullable=False),  # for an export, when it was last read
    Column("stored_at", DateTime, nullable=False),
    UniqueConstraint("accession_key", "digest"),
)
for _number in orders.c["placer_number", "filler_number"]:
    _given = text(f"{_number.name} IS NOT NULL")
    Index(f"ix_orders_{_number.name}", _number, sqlite_where=_given, postgresql_where=_given)

# Or each decision that is purged would have the whole journal searched for its foreign key.
Index("ix_journal_decision_id", journal.c.decision_id)


accounts = Table(
    "accounts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("password_hash", Text),  # argon2; null where the account has only tokens
    Column("created_at", DateTime, nullable=False),
    Column("subject", Text, unique=True, index=True),  # by single sign-on; null for a local one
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

_CHECKED = f"verdict NOT IN ('{Verdict.UNREADABLE}', '{Verdict.NOT_APPLICABLE}')"
COUNTED = {
    # Conditions on `findings`, as text because triggers hold them too.
    **{
        "conflicts" if tier is Tier.CONFLICT else tier.value: (
            f"verdict = '{tier.verdict}' AND {'' if tier is Tier.AUTOMATIC else 'NOT '}automatic"
        )
        for tier in Tier
        if tier is not Tier.REOPENED
    },
    "mirrored": f"mirrored AND {_CHECKED}",
    "no_marker": f"marker IS NULL AND {_CHECKED}",
}

monthly_counts = Table(
    "monthly_counts",  # of the findings; a key is empty where they give none
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("month", "station", "body_part")),
    *(Column(name, Integer, nullable=False) for name in COUNTED),
)

DIMENSIONS = ("operator", "station", "body_part")
SUMMED = ("checked", "studies", "conflicts", "missing", "no_marker", "mirrored")

rated = Table(
    "rated",  # each limb image once, with the faults that it was made with
    metadata,
    Column("id", Integer, primary_key=True),
    Column("image", Text, nullable=False, unique=True),  # a digest of its UID
    Column("study", Text, nullable=False, index=True),  # likewise
    Column("file_id", ForeignKey("files.id", ondelete="SET NULL"), index=True),
    Column("stamp", Text, nullable=False),  # of the version that had the faults
    Column("recorded", Text, nullable=False),  # the side in that version's header
    *(Column(name, Text, nullable=False) for name in ("study_date", *DIMENSIONS)),
    # Each is 0 or 1. `studies` is 1 for one image of a study, among those that are summed together.
    *(Column(name, Integer, nullable=False) for name in SUMMED),
    Index("ix_rated_study_date", "study_date", "id", *DIMENSIONS, *SUMMED),
)

rate_counts = Table(
    "rate_counts",  # of `rated`, by two dimensions at a time: by all three, few rows would merge
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("omits", "month", *DIMENSIONS)),
    *(Column(name, Integer, nullable=False) for name in SUMMED),
    sqlite_with_rowid=False,
)

# Written with literals, since an index is used only for the very same expression.
ACCESSION_KEY = func.ltrim(func.upper(findings.c.accession_number), text("'0'"))
"""It is what is left of an accession number that was retyped, or has been through a spreadsheet."""

_WORKLIST_ORDER = findings.c["verdict", "automatic", "study_date", "file_id"]
Index("ix_findings_worklist", *_WORKLIST_ORDER, *findings.c["station", "body_part", "status"])
Index("ix_findings_status", *findings.c["status", "study_date", "file_id"])
Index("ix_findings_accession_key", ACCESSION_KEY, *_WORKLIST_ORDER)
Index("ix_findings_body_part", findings.c.body_part)


class Fact(StrEnum):
    RULES = "rules"  # a digest of the code that made every finding that is not marked as stale
    HOLDS = "holds"  # the last station event that those findings take into account
    PROFILE = "profile"  # the version of the site's profile that they take into account
    FAILURES = "failures"  # JSON: the groups that fail the self-test
    LEARNING = (
        "learning"  # JSON: what the last `learn` had to learn from, and the rules it proposed
    )
    PROVEN = "proven"  # JSON: the stations whose findings need not wait for an audit's end
    STATUSES = "weighed"  # present once the findings have a status for every decision
    PEOPLE_KEY = "people_key"  # of the patients' digests and the technologists' codes
    DIGESTS = "digests"  # JSON: the last month whose digest each destination has had
    WRITE_BACK = "write_back"  # JSON: where the service writes decisions; empty if it does not
    CAUGHT_UP = "caught_up"  # when the last catch-up with the archive that finished began
    ATTRIBUTE = "attribute"  # the one in which the site wants a missing side
    SIDE_FOLDER = "side_folder"  # for a server, what lies beside an SQLite file


_FACT = select(facts.c.value).where(facts.c.name == bindparam("wanted"))  # read for each image


def read_fact(db: Connection, name: Fact) -> bytes | None:
    value: bytes | None = db.scalar(_FACT, {"wanted": name})
    return value


def save_fact(db: Connection, name: Fact, value: bytes) -> None:
    upsert(db, facts, {"name": name, "value": value})

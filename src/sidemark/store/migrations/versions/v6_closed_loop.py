"""What a site teaches Sidemark, its orders, and the way of a decision to the archive."""

import hashlib
import json
import os

from alembic import op
from sqlalchemy import Boolean, Column, DateTime, ForeignKey, LargeBinary, UniqueConstraint, text

from sidemark.store.sql import AnyRow, Integer, Text

revision = "6"
down_revision = "5"


def upgrade() -> None:
    _early_findings()
    _orders()
    _single_sign_on()
    _people_and_rates()
    _copies()
    _write_backs()
    _learning()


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
    listed = ["verdict", "automatic", "study_date", "file_id"]
    op.create_index("ix_findings_accession_key", "findings", [key, *listed])
    op.drop_index("ix_findings_accession_number", "findings", if_exists=True)


def _single_sign_on() -> None:
    op.add_column("accounts", Column("subject", Text))
    op.create_index("ix_accounts_subject", "accounts", ["subject"], unique=True)


def _people_and_rates() -> None:
    op.add_column("files", Column("operator", Text))
    op.add_column("files", Column("patient", Text))
    op.add_column("files", Column("patient_id", Text))
    op.create_index("ix_files_patient", "files", ["patient"])
    op.add_column("sampled", Column("shown", Boolean))
    op.drop_index("ix_findings_rates", "findings", if_exists=True)
    groups = ("operator", "station", "body_part")
    summed = ("checked", "studies", "conflicts", "missing", "no_marker", "mirrored")
    op.create_table(
        "rated",
        Column("id", Integer, primary_key=True),
        Column("image", Text, nullable=False, unique=True),
        Column("study", Text, nullable=False, index=True),
        Column("file_id", Integer, ForeignKey("files.id", ondelete="SET NULL"), index=True),
        *(Column(n, Text, nullable=False) for n in ("stamp", "recorded", "study_date", *groups)),
        *(Column(name, Integer, nullable=False) for name in summed),
    )
    op.create_table(
        "rate_counts",
        *(Column(name, Text, primary_key=True) for name in ("omits", "month", *groups)),
        *(Column(name, Integer, nullable=False) for name in summed),
        sqlite_with_rowid=False,
    )
    _rate_findings()
    op.create_index("ix_rated_study_date", "rated", ["study_date", "id", *groups, *summed])


def _rate_findings() -> None:
    """Rates the findings. For an image that was fixed, the journal says what it recorded before."""
    db, last = op.get_bind(), 0
    judged = text("""
        SELECT files.id, location, stamp, study_instance_uid, sop_instance_uid, verdict, recorded,
            study_date, station, body_part, marker, mirrored, (
                SELECT min("before") FROM journal WHERE side IS NOT NULL AND state = 'written'
                AND journal.study_instance_uid = files.study_instance_uid
                AND journal.sop_instance_uid = files.sop_instance_uid) AS replaced
        FROM files JOIN findings ON file_id = files.id
        WHERE files.id > :last AND verdict || '' NOT IN ('unreadable', 'not_applicable')
        ORDER BY files.id LIMIT 5000""")
    adding = text("""
        INSERT INTO rated (image, study, file_id, stamp, recorded, study_date, operator, station,
            body_part, checked, studies, conflicts, missing, no_marker, mirrored)
        VALUES (:image, :study, :id, :stamp, :recorded, :study_date, '', :station, :body_part, 1, 0,
            :conflicts, :missing, :no_marker, :mirrored) ON CONFLICT DO NOTHING""")

    def digest(*parts: str) -> str:
        return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:24]

    def as_rated(row: AnyRow) -> dict[str, object]:
        study, uid = row.study_instance_uid or "", row.sop_instance_uid
        name = os.fsdecode(bytes(row.location)).rpartition("/")[2]
        image = digest(uid) if uid else digest(study, "", name)
        had_a_side = bool({*json.loads(row.replaced or "{}").values()} & {"L", "R", "B"})
        return row._asdict() | {
            "image": image,
            "study": digest(study) if study else image,
            "recorded": "replaced" if row.replaced else row.recorded or "",
            "body_part": row.body_part or "",
            "conflicts": int(row.verdict == "conflict" or had_a_side),
            "missing": int(row.verdict == "missing" or bool(row.replaced and not had_a_side)),
            "no_marker": int(row.marker is None),
            "mirrored": int(row.mirrored),
        }

    while page := db.execute(judged, {"last": last}).all():
        db.execute(adding, list(map(as_rated, page)))
        last = page[-1].id
    op.execute("""
        UPDATE rated SET studies = 1
        WHERE image IN (SELECT min(image) FROM rated GROUP BY study, station, body_part)""")


def _early_findings() -> None:
    op.add_column("scans", Column("extent", Text))
    file = ForeignKey("files.id", ondelete="CASCADE")
    op.create_table(
        "turns",
        Column("file_id", Integer, file, primary_key=True),
        Column("place", Text, nullable=False),
    )
    op.create_index("ix_turns_place", "turns", ["place", "file_id"])
    # An earlier release did not record which studies an interrupted audit had read whole.
    interrupted = "scan_id IN (SELECT id FROM scans WHERE finished_at IS NULL)"
    op.execute(f"DELETE FROM findings WHERE file_id IN (SELECT id FROM files WHERE {interrupted})")
    op.execute(f"UPDATE files SET kind = 'changed' WHERE kind = 'dicom' AND {interrupted}")


def _copies() -> None:
    """Adds what tells copies apart. Opening the database then chooses each image's case."""
    op.add_column("files", Column("resent", Boolean))
    resent = text("resent IS NOT NULL")
    op.create_index(
        "ix_files_resent", "files", ["resent"], sqlite_where=resent, postgresql_where=resent
    )
    op.add_column("arrivals", Column("latest_at", DateTime))
    op.add_column("arrivals", Column("pixels", Text))
    op.add_column("arrivals", Column("exposure", Text))
    op.add_column("arrivals", Column("replaced_by", Integer))
    op.create_table(
        "superseded",
        Column("file_id", Integer, ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
        Column("by_id", Integer, ForeignKey("files.id", ondelete="CASCADE"), nullable=False),
    )
    op.create_index("ix_superseded_by_id", "superseded", ["by_id"])
    op.execute("""
        UPDATE arrivals SET replaced_by = (
            SELECT max(copy.id) FROM files sent, journal, files copy
            WHERE sent.id = arrivals.file_id AND journal.state || '' = 'written'
            AND journal.study_instance_uid = sent.study_instance_uid
            AND journal.sop_instance_uid = sent.sop_instance_uid
            AND copy.location = journal.location
            AND copy.sop_instance_uid != sent.sop_instance_uid)""")
    # An audited copy is outdated if another version arrived after its audit, and after any fix.
    op.execute("""
        UPDATE files SET resent = true WHERE id IN (
            SELECT kept.id FROM arrivals, files sent, files kept, scans
            WHERE sent.id = arrivals.file_id AND kept.sop_instance_uid = sent.sop_instance_uid
            AND kept.study_instance_uid || '' = sent.study_instance_uid AND kept.scan_id + 0 != 0
            AND scans.id = kept.scan_id AND scans.finished_at < arrivals.received_at
            AND (kept.header != sent.header OR kept.reading != sent.reading)
            AND NOT EXISTS (
                SELECT 1 FROM journal, runs WHERE journal.source = kept.location
                AND runs.id = journal.run_id AND runs.started_at > arrivals.received_at))""")


def _write_backs() -> None:
    op.add_column("journal", Column("written_at", DateTime))
    op.add_column("journal", Column("undone_at", DateTime))
    op.create_table(
        "write_backs",
        Column("study_instance_uid", Text, primary_key=True),
        Column("sop_instance_uid", Text, primary_key=True),
        Column("decision_id", Integer, nullable=False),
        Column("undo", Boolean, nullable=False),
        Column("due_at", DateTime, nullable=False),
        Column("failures", Integer, nullable=False),
        Column("cause", Text),
    )
    op.create_index("ix_write_backs_due_at", "write_backs", ["due_at"])
    op.create_table(
        "listed_studies",
        Column("digest", Integer, primary_key=True, autoincrement=False),
        Column("scan_id", Integer, nullable=False),
    )


def _learning() -> None:
    for name in ("route", "obstacle", "site_reading"):
        op.add_column("findings", Column(name, Text))
    op.add_column("journal", Column("profile", Integer))
    op.create_table(
        "features",
        Column("file_id", Integer, ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
        Column("content", LargeBinary, nullable=False),
    )
    op.create_table(
        "trials",
        Column("file_id", Integer, ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
        Column("study", Integer, nullable=False),
        *(Column(n, Text, nullable=False) for n in ("station", "body_part", "month", "recorded")),
        *(Column(name, Text) for name in ("route", "side")),
        *(Column(name, Boolean, nullable=False) for name in ("typed", "written")),
    )
    op.create_table(
        "profiles",
        Column("id", Integer, primary_key=True, autoincrement=False),
        *(Column(name, Text, nullable=False) for name in ("content", "change")),
        Column("person", Text),
        Column("at", DateTime, nullable=False),
    )

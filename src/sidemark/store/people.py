"""Links a patient's studies, and gives each technologist a code, by the database's own key."""

import hmac
import secrets

from sqlalchemy import Connection, select

from sidemark.laterality.findings import Verdict
from sidemark.laterality.witnesses import People
from sidemark.store.schema import Fact, facts, files, findings, read_fact
from sidemark.store.sql import insert

_MOST_IMAGES = 200


def people_key(db: Connection) -> bytes:
    """Gives the key, which is empty until an image or an order that names anybody is saved."""
    return read_fact(db, Fact.PEOPLE_KEY) or b""


def people_columns(db: Connection, people: People) -> dict[str, str | None]:
    """Gives the values of a file's columns that bear the fields' names. It may make the key."""
    key = b"" if people == People() else made_key(db)
    digests = {name: patient_code(key, getattr(people, name)) for name in ("patient", "patient_id")}
    return {name: each or None for name, each in {"operator": people.operator, **digests}.items()}


def made_key(db: Connection) -> bytes:
    if not (key := people_key(db)):
        made = {"name": Fact.PEOPLE_KEY, "value": secrets.token_bytes(32)}
        db.execute(insert(db, facts).on_conflict_do_nothing(), made)
        key = people_key(db)
    return key


def patient_code(key: bytes, digest: str) -> str:
    return digest and _keyed(key, digest)[:32]


def operator_code(key: bytes, name: str) -> str:
    """Gives what stands for a name in addresses, and for everyone who is not an approver."""
    return name and _keyed(key, name)[:8].upper()


def operator_of(db: Connection, case_id: int) -> str:
    return db.scalar(select(files.c.operator).where(files.c.id == case_id)) or ""


def earlier_studies(db: Connection, case_id: int, study: str, day: str) -> list[int]:
    """Gives an image of each of the patient's other limb studies up to a day, newest first."""
    patient = select(files.c.patient).where(files.c.id == case_id).scalar_subquery()
    uid, made = files.c.study_instance_uid, findings.c.study_date
    query = (
        select(uid, files.c.id, made)
        .select_from(files.join(findings))
        .where(files.c.patient == patient, uid + "" != study)
        .where(findings.c.verdict + "" != Verdict.NOT_APPLICABLE)
    )
    rows = db.execute(query.order_by((made + "").desc(), files.c.id).limit(_MOST_IMAGES))
    return list({its: id_ for its, id_, its_day in rows if not day or its_day <= day}.values())


def _keyed(key: bytes, value: str) -> str:
    return hmac.digest(key, value.encode(errors="replace"), "sha256").hex()

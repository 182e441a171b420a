"""Stores the site's accounts, sessions and tokens, and the append-only log of what people saw."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from enum import StrEnum

from sqlalchemy import Connection, func, select

from sidemark.store.schema import access_log, accounts, passes
from sidemark.store.sql import now


class Role(StrEnum):
    VIEWER = "viewer"
    APPROVER = "approver"  # also decides, closes alerts and exports


class PassKind(StrEnum):
    SESSION = "session"
    TOKEN = "token"


@dataclass(frozen=True)
class Account:
    name: str
    role: Role
    has_password: bool
    created_at: datetime
    sessions: int
    tokens: int

    def as_json(self) -> dict[str, object]:
        return vars(self) | {"created_at": self.created_at.isoformat()}


@dataclass(frozen=True)
class Pass:
    digest: str
    account: str
    role: Role
    used_at: datetime


class AccessEvent(StrEnum):
    SIGNED_IN = "signed_in"
    SIGN_IN_FAILED = "sign_in_failed"
    SIGNED_OUT = "signed_out"
    CHANGED_PASSWORD = "changed_password"
    VIEWED_WORKLIST = "viewed_worklist"
    VIEWED_CASE = "viewed_case"
    VIEWED_PATIENT = "viewed_patient"
    VIEWED_SAMPLES = "viewed_samples"
    VIEWED_HISTORY = "viewed_history"
    VIEWED_ALERTS = "viewed_alerts"
    VIEWED_DASHBOARD = "viewed_dashboard"
    READ_IMAGE = "read_image"
    EXPORTED_LABELS = "exported_labels"
    EXPORTED_RATES = "exported_rates"
    VIEWED_DATASET = "viewed_dataset"
    VIEWED_DATASET_IMAGE = "viewed_dataset_image"
    VIEWED_DISAGREEMENTS = "viewed_disagreements"
    VIEWED_RELEASE = "viewed_release"
    VIEWED_RELEASE_ITEM = "viewed_release_item"


@dataclass(frozen=True)
class Access:
    at: datetime
    account: str
    """It is empty where a sign-in failed under a name that no account has: it may be a password."""
    address: str
    event: AccessEvent
    case_id: int | None

    def as_json(self) -> dict[str, object]:
        return vars(self) | {"at": self.at.isoformat()}


def insert_account(db: Connection, name: str, role: Role, password_hash: str | None) -> None:
    row = {"name": name, "role": role, "password_hash": password_hash, "created_at": now()}
    db.execute(accounts.insert(), row)


def update_account(db: Connection, name: str, **columns: str) -> None:
    db.execute(accounts.update().where(accounts.c.name == name).values(columns))


def replace_password(db: Connection, name: str, password_hash: str) -> None:
    update_account(db, name, password_hash=password_hash)
    delete_passes(db, name, PassKind.SESSION)


def delete_account(db: Connection, name: str) -> None:
    db.execute(accounts.delete().where(accounts.c.name == name))


def has_account(db: Connection, name: str | None = None) -> bool:
    """Says whether there is an account with this name or, with no name, any account."""
    named = [] if name is None else [accounts.c.name == name]
    return db.scalar(select(accounts.c.name).where(*named)) is not None


def account_of_subject(db: Connection, subject: str) -> str | None:
    name: str | None = db.scalar(select(accounts.c.name).where(accounts.c.subject == subject))
    return name


def password_hash_of(db: Connection, name: str) -> str | None:
    hashed: str | None = db.scalar(select(accounts.c.password_hash).where(accounts.c.name == name))
    return hashed


def load_accounts(db: Connection) -> list[Account]:
    its = (passes.c.account == accounts.c.name, passes.c.expires_at > now())
    counts = (
        select(func.count()).where(*its, passes.c.kind == kind).scalar_subquery()
        for kind in PassKind
    )
    columns = accounts.c["name", "role", "password_hash", "created_at"]
    rows = db.execute(select(*columns, *counts).order_by(accounts.c.name))
    return [
        Account(name, Role(role), hashed is not None, made.replace(tzinfo=UTC), sessions, tokens)
        for name, role, hashed, made, sessions, tokens in rows
    ]


def insert_pass(db: Connection, digest: str, account: str, kind: PassKind, until: datetime) -> None:
    db.execute(passes.delete().where(passes.c.expires_at <= now()))
    times = {"created_at": now(), "used_at": now(), "expires_at": until}
    db.execute(passes.insert(), {"digest": digest, "account": account, "kind": kind} | times)


def find_pass(db: Connection, digest: str, kind: PassKind) -> Pass | None:
    query = select(passes.c.account, accounts.c.role, passes.c.used_at).join(accounts)
    valid = (passes.c.digest == digest, passes.c.kind == kind, passes.c.expires_at > now())
    row = db.execute(query.where(*valid)).first()
    return Pass(digest, row.account, Role(row.role), row.used_at) if row else None


def touch_pass(db: Connection, digest: str) -> None:
    db.execute(passes.update().where(passes.c.digest == digest).values(used_at=now()))


def delete_pass(db: Connection, digest: str) -> None:
    db.execute(passes.delete().where(passes.c.digest == digest))


def delete_passes(db: Connection, account: str, *kinds: PassKind) -> int:
    these = passes.c.kind.in_(kinds)
    return db.execute(passes.delete().where(passes.c.account == account, these)).rowcount


def record_access(
    db: Connection,
    account: str,
    address: str,
    event: AccessEvent,
    case_id: int | None = None,
    study: str = "",
) -> None:
    row = {"at": now(), "account": account, "address": address, "event": event, "case_id": case_id}
    db.execute(access_log.insert(), row | {"study_digest": study_digest(study) if study else None})


def stream_accesses(
    db: Connection, account: str | None, study: str | None, since: date
) -> Iterator[Access]:
    """Yields the log's entries, oldest first."""
    query = select(access_log).where(access_log.c.at >= datetime.combine(since, time()))
    if account is not None:
        query = query.where(access_log.c.account == account)
    if study is not None:
        query = query.where(access_log.c.study_digest == study_digest(study))
    for row in db.execute(query.order_by(access_log.c.id).execution_options(yield_per=500)):
        at = row.at.replace(tzinfo=UTC)
        yield Access(at, row.account, row.address, AccessEvent(row.event), row.case_id)


def study_digest(study_instance_uid: str) -> str:
    return hashlib.sha256(study_instance_uid.encode(errors="replace")).hexdigest()[:32]

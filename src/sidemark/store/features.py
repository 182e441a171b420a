"""Stores what the networks made of each image, so that learning needs no pixels."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, Select, bindparam, cast, func, select

from sidemark.laterality.findings import Verdict
from sidemark.laterality.marks import Features, Mark, Thresholds
from sidemark.laterality.sides import Alphabet
from sidemark.laterality.witnesses import Doubt, Source
from sidemark.store.schema import decisions, features, files, findings, trials

_PAGE = 200
_DELETE = features.delete().where(features.c.file_id == bindparam("file"))
_INSERT = features.insert()
_SCRAMBLE, _RANGE = 2_654_435_761, 2**32
"""Knuth's multiplicative hash, since every nth id could fall in step with the studies."""


def save_features(db: Connection, file_id: int, found: Features | None) -> None:
    db.execute(_DELETE, {"file": file_id})
    if found:
        text = json.dumps(found, default=_plain, separators=(",", ":"))
        db.execute(_INSERT, {"file_id": file_id, "content": zlib.compress(text.encode())})


def load_features(db: Connection, which: ColumnElement[bool]) -> dict[int, Features]:
    rows = db.execute(select(features).join(files).where(which))
    return {file_id: _features(json.loads(zlib.decompress(content))) for file_id, content in rows}


def sample_for_learning(
    db: Connection, recorded: int, decided: int, others: int
) -> Iterator[ColumnElement[bool]]:
    """Yields pages of the studies of so many files: at random, but for the latest decisions."""
    with_a_side = select(trials.c.file_id).where(~trials.c.written)
    verdicts = [Verdict.MISSING, Verdict.UNMARKED, Verdict.CONFLICT]
    unsettled = select(findings.c.file_id).where(findings.c.verdict.in_(verdicts))
    latest = select(decisions.c.sop_instance_uid).order_by(decisions.c.id.desc()).limit(decided)
    study, found = files.c.study_instance_uid, set[str]()
    for kind in (
        files.c.id.in_(_thinned(db, with_a_side, trials.c.study, recorded)),
        files.c.id.in_(_thinned(db, unsettled, findings.c.file_id, others)),
        files.c.sop_instance_uid.in_(latest),
    ):
        found.update(db.scalars(select(study).where(kind, study.is_not(None))))
    uids = sorted(found)
    return (study.in_(uids[start : start + _PAGE]) for start in range(0, len(uids), _PAGE))


def _thinned(db: Connection, ids: Select[int], key: ColumnElement[int], most: int) -> Select[int]:
    count = db.scalar(select(func.count()).select_from(ids.subquery())) or 1
    return ids.where(cast(key, BigInteger) * _SCRAMBLE % _RANGE < _RANGE * most // count)


def _plain(value: object) -> object:
    return b64encode(value).decode() if isinstance(value, bytes) else vars(value)


def _features(fields: dict[str, Any]) -> Features:
    return Features(
        fields["model"],
        Alphabet(fields["alphabet"]),
        Thresholds(**fields["thresholds"]),
        tuple(map(_mark, fields["marks"])),
        fields["rightness"],
        tuple(fields.get("shape", Features.shape)),
    )


def _mark(fields: dict[str, Any]) -> Mark:
    typed: dict[str, Any] = {
        "box": tuple(fields["box"]),
        "source": Source(fields["source"]),
        "doubt": fields["doubt"] and Doubt(fields["doubt"]),
        "features": b64decode(fields["features"]),
    }
    return Mark(**fields | typed)

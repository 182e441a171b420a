"""The core's frozen dataclasses to and from the JSON that the database holds."""

import json
from collections.abc import Iterable
from typing import Any

from sidemark.laterality.header import UNPAIRED, Claim, HeaderFacts
from sidemark.laterality.reading import Anatomy, Doubt, Limbs, Marker, Reading, Source
from sidemark.laterality.sides import Side


def encode(value: HeaderFacts | Reading | Marker | tuple[Marker, ...]) -> str:
    return json.dumps(value, default=vars, separators=(",", ":"))


def decode_header(text: str) -> HeaderFacts:
    fields = json.loads(text)
    return HeaderFacts(**fields | {key: _claims(fields[key]) for key in ("recorded", "described")})


def decode_reading(text: str) -> Reading:
    fields = json.loads(text)
    anatomy = Anatomy(**fields["anatomy"] | {"limbs": Limbs(fields["anatomy"]["limbs"])})
    suspected = tuple(map(Side, fields["suspected"]))
    return Reading(tuple(map(_marker, fields["markers"])), anatomy, suspected)


def decode_marker(text: str) -> Marker:
    return _marker(json.loads(text))


def decode_markers(text: str) -> tuple[Marker, ...]:
    return tuple(map(_marker, json.loads(text)))


def _claims(claims: Iterable[dict[str, str]]) -> tuple[Claim, ...]:
    return tuple(
        Claim(claim["field"], UNPAIRED if claim["side"] == UNPAIRED else Side(claim["side"]))
        for claim in claims
    )


def _marker(fields: dict[str, Any]) -> Marker:
    typed: dict[str, Any] = {
        "side": Side(fields["side"]),
        "box": fields["box"] and tuple(fields["box"]),
        "source": Source(fields["source"]),
        "doubt": fields["doubt"] and Doubt(fields["doubt"]),
    }
    return Marker(**fields | typed)

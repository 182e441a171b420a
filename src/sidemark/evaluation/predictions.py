"""The JSON Lines that `read --json` and `audit --json` print."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from sidemark.errors import SidemarkError
from sidemark.labels import column_name
from sidemark.laterality.findings import Verdict
from sidemark.laterality.reading import Doubt, Marker, Source
from sidemark.laterality.sides import Side

MAX_LINE = 1_000_000


class PredictionError(SidemarkError):
    """The predictions cannot be used, or do not go with the labels."""


@dataclass(frozen=True, slots=True)
class Prediction:
    """Two are equal when they say the same, of whichever file."""

    path: str = field(compare=False)
    location: str | None = field(compare=False)
    line: int = field(compare=False)
    error: str | None = field(compare=False)
    answer: str | float | None
    """For the outcome that is scored. None if the image failed."""
    confidence: float
    chances: dict[str, float] | None
    """Of each class of that outcome."""
    method: str | None
    model: str | None
    markers: tuple[Marker, ...] | None
    body_part: str
    verdict: str | None
    """This and the rest come from an audit."""
    study: str
    recorded: str | None
    automatic: str | None
    """The side that `fix` would write with nobody looking."""


def read_predictions(
    file: Path, outcome: str, wanted: Callable[[str], bool]
) -> Iterator[Prediction | None]:
    """None for a line whose path is not `wanted`, so that a whole archive's audit can be given."""
    try:
        with file.open(encoding="utf-8-sig") as stream:
            for line, text in enumerate(iter(partial(stream.readline, MAX_LINE), ""), 1):
                if not text.strip():
                    continue
                try:
                    fields = _fields(text)
                    names = (fields["path"], _text(fields, "location") or "")
                    yield _prediction(fields, line, outcome) if any(map(wanted, names)) else None
                except ValueError as error:
                    raise PredictionError(f"{file}, line {line}: {error}") from None
    except UnicodeDecodeError:
        raise PredictionError(f"{file}: not UTF-8 text") from None
    except OSError as error:
        raise PredictionError(f"{file}: {error.strerror}") from None


def _fields(text: str) -> dict[str, Any]:
    if len(text) == MAX_LINE:
        raise ValueError(f"longer than {MAX_LINE:,} characters")
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or not _text(fields, "path"):
        raise ValueError("not a JSON object with a 'path', as 'read --json' prints on each line")
    return fields


def _prediction(fields: Mapping[str, Any], line: int, outcome: str) -> Prediction:
    verdict, error = _text(fields, "verdict"), _text(fields, "error")
    if verdict == Verdict.UNREADABLE:  # its marker is given as unknown, but was never looked for
        error = _text(fields, "reason") or verdict
    if verdict and outcome == "body_part":
        raise ValueError("an audit's body part is the header's; score that of 'read --json'")
    key = "side" if outcome == "marker" and "marker" not in fields else outcome
    answer = next((value for name, value in fields.items() if column_name(name) == key), None)
    if not isinstance(answer, str | int | float | None):
        raise ValueError(f"'{key}' is neither a word nor a number")
    return Prediction(
        path=fields["path"],
        location=_text(fields, "location"),
        line=line,
        error=error,
        answer=None if error or answer == "" else answer,
        # In a line of `read`, the confidence is the side's alone.
        confidence=_confidence(fields) if outcome == "marker" or "markers" not in fields else 1.0,
        chances=_chances(fields, "side" if outcome == "marker" else outcome),
        method=_text(fields, "method"),
        model=_text(fields, "model"),
        markers=_markers(fields["markers"]) if "markers" in fields else None,
        body_part=(_text(fields, "body_part") or "").lower(),
        verdict=verdict,
        study=_text(fields, "study_instance_uid") or "",
        recorded=_text(fields, "recorded"),
        automatic=_text(fields, "proposal") if fields.get("automatic") is True else None,
    )


def _text(fields: Mapping[str, Any], name: str) -> str | None:
    if not isinstance(value := fields.get(name), str | None) or "\0" in (value or ""):
        raise ValueError(f"'{name}' is not text")
    return value


def _confidence(fields: Mapping[str, Any]) -> float:
    value = fields.get("confidence", 1.0)
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ValueError("'confidence' is not a number from 0 to 1")
    return float(value)


def _chances(fields: Mapping[str, Any], head: str) -> dict[str, float] | None:
    try:
        chances = fields.get("chances", {}).get(head, {})
        return {name: _confidence({"confidence": each}) for name, each in chances.items()} or None
    except (AttributeError, ValueError):
        raise ValueError("'chances' does not give each class a number from 0 to 1") from None


def _markers(listed: Any) -> tuple[Marker, ...]:
    try:
        return tuple(map(_marker, listed))
    except (KeyError, TypeError, ValueError, OverflowError):
        raise ValueError("'markers' is not a list of 'side', 'box' and 'confidence'") from None


def _marker(fields: Mapping[str, Any]) -> Marker:
    side, box = Side(fields["side"]), None
    if fields["box"] is not None:
        x0, y0, x1, y1 = (math.floor(edge + 0.5) for edge in fields["box"])
        box = (x0, y0, x1, y1)
    source = Source.CLASSIFIER if fields.get("source") == Source.CLASSIFIER else Source.PIXELS
    doubt = Doubt.OVERRULED if fields.get("doubt") == Doubt.OVERRULED else None
    return Marker(side, box, _confidence(fields), fields.get("mirrored") is True, source, doubt)

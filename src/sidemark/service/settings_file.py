"""Loads the service's settings from options, the environment and a file.

No message repeats a value, which may be a secret in the wrong place.
"""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import (
    BaseModel,
    ValidationError,
)
from pydantic_core import ErrorDetails

from sidemark.common.text import printable
from sidemark.errors import SettingError
from sidemark.service.settings import Route, Settings

_Key = tuple[str, ...]
_MOST_BYTES = 1024 * 1024
_PREFIX = "SIDEMARK_"
_NO_SETTINGS = re.compile(r"settings|username|password|token|port|(port|service)_.*")
"""These name the file, give credentials, or are set by Kubernetes for a service `sidemark`."""
_PATHS = ("db", "model", "storage", "certificate", "key", "ca_file", "credentials")
_CAUSES = {
    "missing": "it is missing",
    "model_type": "it must be a section, under a heading in brackets",
    "too_short": "it must not be empty",
    "tuple_type": "it must be a list; each route has its own [[alerts.routes]] heading",
}
_SECTIONS = {
    name: field.annotation
    for name, field in Settings.model_fields.items()
    if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)
}
KEYS = [
    *(name for name in Settings.model_fields),
    *(f"{name}.{key}" for name, section in _SECTIONS.items() for key in section.model_fields),
    *(f"alerts.routes.{key}" for key in Route.model_fields),
]


def load_settings(
    file: str | Path | None = None,
    *,
    db: str | Path | None = None,
    model: str | Path | None = None,
    alphabet: str | None = None,
    workers: int | None = None,
    dicom_port: int | None = None,
    http_port: int | None = None,
    hl7_port: int | None = None,
    notify: Sequence[str] | None = None,
) -> Settings:
    """Read the settings from options, the environment and a file, which win in that order.

    An option that is None is not given. `SettingError` names each source, key and cause.
    """
    options: dict[_Key, tuple[str, object]] = {
        ("db",): ("--db", db),
        ("model",): ("--model", model),
        ("alphabet",): ("--alphabet", alphabet),
        ("workers",): ("--workers", workers),
        ("dicom", "port"): ("--dicom-port", dicom_port),
        ("web", "port"): ("--http-port", http_port),
        ("hl7", "port"): ("--hl7-port", hl7_port),
        ("alerts", "notify"): ("--notify", notify or None),
    }
    given = dict(_from_file(Path(file))) if file else {}
    given.update(_from_environment())
    given |= {key: option for key, option in options.items() if option[1] is not None}
    try:
        return Settings.model_validate(_nested(given))
    except ValidationError as error:
        problems = error.errors(include_input=False)
        raise SettingError("; ".join(_explained(each, given) for each in problems[:10])) from None


def _from_file(path: Path) -> Iterator[tuple[_Key, tuple[str, object]]]:
    for key, value in _flattened(_read(path)):
        yield key, (str(path), _anchored(key[-1], value, path.parent))


def _from_environment() -> Iterator[tuple[_Key, tuple[str, object]]]:
    """Give every variable with the prefix, so that a mistyped one is refused and not missed."""
    for variable, value in os.environ.items():
        name = variable[len(_PREFIX) :].lower()
        if variable.upper().startswith(_PREFIX) and value and not _NO_SETTINGS.fullmatch(name):
            section, _, key = name.partition("_")
            yield (
                (section, key) if section in _SECTIONS and key else (name,),
                (printable(variable), value),
            )


def _anchored(name: str, value: object, folder: Path) -> object:
    """Start a relative path from the file, so that it means the same wherever it is used."""
    if isinstance(value, list):
        return [_anchored("", item, folder) for item in value]
    if isinstance(value, dict):
        return {key: _anchored(key, inner, folder) for key, inner in value.items()}
    if name not in _PATHS or not isinstance(value, str):
        return value
    text = value.strip().removeprefix("sqlite:///")
    return str(folder / os.path.expanduser(text)) if text and "://" not in text else value  # noqa: PTH111


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as stream:
            content = stream.read(_MOST_BYTES + 1)
        if len(content) <= _MOST_BYTES:
            return tomllib.loads(content.decode("utf-8-sig"))
        cause = "it is larger than 1 MB"
    except OSError as error:
        cause = str(error.strerror)
    except UnicodeDecodeError:
        cause = "save it as UTF-8"
    except RecursionError:
        cause = "it is nested too deeply"
    except ValueError as error:
        cause = f"it is not valid TOML: {error}"
    raise SettingError(f"cannot use the settings file {path}: {cause}")


def _flattened(values: Mapping[str, object]) -> Iterator[tuple[_Key, object]]:
    for name, value in values.items():
        if name in _SECTIONS and isinstance(value, dict):
            yield from (((name, key), inner) for key, inner in value.items())
        else:
            yield (name,), value


def _nested(given: Mapping[_Key, tuple[str, object]]) -> dict[str, object]:
    sections = {
        name: {key[1]: value for key, (_, value) in given.items() if key[:-1] == (name,)}
        for name in _SECTIONS
    }
    return sections | {key[0]: value for key, (_, value) in given.items() if len(key) == 1}


def _explained(problem: ErrorDetails, given: Mapping[_Key, tuple[str, object]]) -> str:
    location = problem["loc"]
    names = tuple(part for part in location if isinstance(part, str))
    sources = (source for key, (source, _) in given.items() if key[: len(names)] == names[:2])
    key = ".".join(names)
    if problem["type"] == "extra_forbidden":
        elsewhere = [known for known in KEYS if known.split(".")[-1] == names[-1].lower()]
        meant = elsewhere or get_close_matches(key.lower(), KEYS, 1)
        cause = "there is no such setting" + (f" (try {' or '.join(meant)})" if meant else "")
    else:
        message = problem["msg"].removeprefix("Value error, ").replace("Input should", "it must")
        cause = _CAUSES.get(problem["type"], message)
    # What stands in a key's place may be a pasted URL.
    steps = (
        f"[{p + 1}]" if isinstance(p, int) else f".{p.partition('://')[0][:40]}" for p in location
    )
    shown = printable("".join(steps).removeprefix("."))
    return f"{' and '.join(dict.fromkeys(sources))}: {shown}: {cause}"

"""Checks for what an installation may lack: an optional library, or a recent enough SQLite."""

import sqlite3
from importlib.util import find_spec

from sidemark.errors import ExtraError, StoreError

MODULES = {
    "cluster": ("distributed",),
    "deid": (
        "anyascii",
        "dicomanonymizer",
        "faker",
        "philter_ucsf",
        "py3langid",
        "rapidocr",
        "spellchecker",
        "zxingcpp",
    ),
    "demo": ("data_store",),
    "evaluate": ("matplotlib", "scipy"),
    "postgres": ("psycopg",),
    "train": ("lightning", "matplotlib", "onnx", "onnxscript", "timm", "torch", "torchvision"),
}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, MODULES[extra]))


def require_extra(extra: str) -> None:
    if not has_extra(extra):
        raise ExtraError(f"this needs the '{extra}' extra: in a clone, pip install '.[{extra}]'")


def require_sqlite() -> None:
    """Refuse an SQLite older than RHEL 9's. It is the system's, so pip cannot upgrade it."""
    if sqlite3.sqlite_version_info < (3, 34):
        raise StoreError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and Sidemark needs 3.34 or later: "
            "use a Python with a newer one, such as conda-forge's"
        )

"""Sidemark reads the L/R marker on radiographs and audits laterality in DICOM archives.

Each job's libraries are loaded when the job is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from sidemark.errors import SidemarkError as SidemarkError

if TYPE_CHECKING:
    from sidemark.audit.exports import export_findings as export_findings
    from sidemark.audit.exports import list_findings as list_findings
    from sidemark.audit.folder import audit_folder as audit_folder
    from sidemark.audit.holds import clear_station as clear_station
    from sidemark.audit.holds import hold_station as hold_station
    from sidemark.audit.holds import list_stations as list_stations
    from sidemark.audit.read import read_images as read_images
    from sidemark.demo.job import run_demo as run_demo
    from sidemark.training.job import train as train

_JOBS = {
    "audit_folder": "audit.folder",
    "clear_station": "audit.holds",
    "export_findings": "audit.exports",
    "hold_station": "audit.holds",
    "list_findings": "audit.exports",
    "list_stations": "audit.holds",
    "read_images": "audit.read",
    "run_demo": "demo.job",
    "train": "training.job",
}


def __getattr__(name: str) -> object:
    if name not in _JOBS:
        raise AttributeError(f"module 'sidemark' has no attribute '{name}'")
    return getattr(import_module(f"sidemark.{_JOBS[name]}"), name)


def __dir__() -> list[str]:
    return ["SidemarkError", *_JOBS]

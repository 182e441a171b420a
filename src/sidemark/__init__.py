"""Sidemark reads the L/R marker on radiographs and audits and repairs DICOM laterality.

Each job's libraries are loaded when the job is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from sidemark.common.extras import has_extra, require_extra
from sidemark.errors import SidemarkError as SidemarkError

if TYPE_CHECKING:
    from sidemark.audit.archive import audit_archive as audit_archive
    from sidemark.audit.committee import write_committee_page as write_committee_page
    from sidemark.audit.exports import export_findings as export_findings
    from sidemark.audit.exports import list_findings as list_findings
    from sidemark.audit.folder import audit_folder as audit_folder
    from sidemark.audit.moves import forget_folder as forget_folder
    from sidemark.audit.read import read_images as read_images
    from sidemark.audit.self_test import self_test as self_test
    from sidemark.dataset.exchange import export_boxes as export_boxes
    from sidemark.dataset.exchange import import_boxes as import_boxes
    from sidemark.dataset.job import build_dataset as build_dataset
    from sidemark.dataset.job import list_contradictions as list_contradictions
    from sidemark.deid.job import deidentify as deidentify
    from sidemark.deid.review import withdraw_patient as withdraw_patient
    from sidemark.demo.job import run_demo as run_demo
    from sidemark.demo.study import make_demo_study as make_demo_study
    from sidemark.evaluation.job import evaluate as evaluate
    from sidemark.learning.job import learn as learn
    from sidemark.learning.profiles import restore_profile as restore_profile
    from sidemark.learning.profiles import set_rule as set_rule
    from sidemark.learning.profiles import show_profile as show_profile
    from sidemark.repair.fix import apply_fix as apply_fix
    from sidemark.repair.fix import plan_fix as plan_fix
    from sidemark.repair.undo import list_runs as list_runs
    from sidemark.repair.undo import undo_fix as undo_fix
    from sidemark.review.decisions import approve_proposals as approve_proposals
    from sidemark.review.decisions import list_proposals as list_proposals
    from sidemark.review.decisions import reject_proposals as reject_proposals
    from sidemark.review.decisions import withdraw_decisions as withdraw_decisions
    from sidemark.review.samples import draw_sample as draw_sample
    from sidemark.review.samples import explain_sample as explain_sample
    from sidemark.review.samples import list_samples as list_samples
    from sidemark.review.samples import sign_off_sample as sign_off_sample
    from sidemark.review.stations import clear_station as clear_station
    from sidemark.review.stations import hold_station as hold_station
    from sidemark.review.stations import list_stations as list_stations
    from sidemark.service.purge import purge as purge
    from sidemark.service.settings_file import load_settings as load_settings
    from sidemark.training.job import train as train
    from sidemark.web.accounts import add_account as add_account
    from sidemark.web.accounts import change_account as change_account
    from sidemark.web.accounts import issue_token as issue_token
    from sidemark.web.accounts import list_accesses as list_accesses
    from sidemark.web.accounts import list_accounts as list_accounts
    from sidemark.web.accounts import remove_account as remove_account
    from sidemark.web.accounts import revoke_access as revoke_access
    from sidemark.web.serving import serving as serving

_JOBS = {
    "add_account": "web.accounts",
    "apply_fix": "repair.fix",
    "approve_proposals": "review.decisions",
    "audit_archive": "audit.archive",
    "audit_folder": "audit.folder",
    "build_dataset": "dataset.job",
    "change_account": "web.accounts",
    "clear_station": "review.stations",
    "deidentify": "deid.job",
    "draw_sample": "review.samples",
    "evaluate": "evaluation.job",
    "explain_sample": "review.samples",
    "export_boxes": "dataset.exchange",
    "export_findings": "audit.exports",
    "forget_folder": "audit.moves",
    "hold_station": "review.stations",
    "import_boxes": "dataset.exchange",
    "issue_token": "web.accounts",
    "learn": "learning.job",
    "list_accesses": "web.accounts",
    "list_accounts": "web.accounts",
    "list_contradictions": "dataset.job",
    "list_findings": "audit.exports",
    "list_proposals": "review.decisions",
    "list_runs": "repair.undo",
    "list_samples": "review.samples",
    "list_stations": "review.stations",
    "load_settings": "service.settings_file",
    "make_demo_study": "demo.study",
    "plan_fix": "repair.fix",
    "purge": "service.purge",
    "read_images": "audit.read",
    "reject_proposals": "review.decisions",
    "remove_account": "web.accounts",
    "restore_profile": "learning.profiles",
    "revoke_access": "web.accounts",
    "run_demo": "demo.job",
    "self_test": "audit.self_test",
    "serving": "web.serving",
    "set_rule": "learning.profiles",
    "show_profile": "learning.profiles",
    "sign_off_sample": "review.samples",
    "train": "training.job",
    "undo_fix": "repair.undo",
    "withdraw_decisions": "review.decisions",
    "withdraw_patient": "deid.review",
    "write_committee_page": "audit.committee",
}
_EXTRAS = {
    "deidentify": "deid",
    "evaluate": "evaluate",
    "make_demo_study": "demo",
    "run_demo": "demo",
    "train": "train",
    "withdraw_patient": "deid",
}


def __getattr__(name: str) -> object:
    if name not in _JOBS:
        raise AttributeError(f"module 'sidemark' has no attribute '{name}'")
    if name in _EXTRAS and not has_extra(_EXTRAS[name]):
        return lambda *_, **__: require_extra(_EXTRAS[name])  # not raised here, for help(sidemark)
    return getattr(import_module(f"sidemark.{_JOBS[name]}"), name)


def __dir__() -> list[str]:
    return ["SidemarkError", *_JOBS]

"""Which received studies are a patient's, without keeping the Patient ID itself.

The digest is salted with the study, so it does not even show that two studies are of one patient.
"""

import hashlib

from sqlalchemy import Connection, select

from sidemark.store.alert_tables import study_patients
from sidemark.store.sql import insert


def note_patient(db: Connection, study_instance_uid: str, patient_id: str) -> None:
    """For every received object, since its rows outlive the file that says whose it is."""
    if not study_instance_uid:
        return
    row = {
        "study_instance_uid": study_instance_uid,
        "digest": _digest(study_instance_uid, patient_id),
    }
    db.execute(insert(db, study_patients).on_conflict_do_nothing(), row)


def studies_noted_for(db: Connection, patient_id: str) -> set[str]:
    rows = db.execute(select(study_patients).execution_options(yield_per=5000))
    return {study for study, digest in rows if digest == _digest(study, patient_id)}


def _digest(study_instance_uid: str, patient_id: str) -> str:
    salted = f"{study_instance_uid}\0{patient_id.strip()}"
    return hashlib.sha256(salted.encode(errors="replace")).hexdigest()[:32]

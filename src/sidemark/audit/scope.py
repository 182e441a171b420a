"""Decides which of an archive's objects need not be retrieved.

A chest's texts can object to the side of a limb in its study. So images are passed over only a
whole study at a time, when their headers show that it has no limb.
"""

from collections.abc import Mapping, Sequence

from pydicom import Dataset

from sidemark.archives.remote import Instance
from sidemark.dicom.scope import is_presentation_state, out_of_scope
from sidemark.laterality.witnesses import UNPAIRED, HeaderFacts

_KEY_OBJECT_NOTE = "1.2.840.10008.5.1.4.1.1.88.59"
_FIRST_CHECKS, _STUDIES_BETWEEN_CHECKS = 20, 50


class HeaderTrust:
    """Takes an archive's account of its headers on trust, until a retrieved object belies it.

    Limbs are retrieved anyway, so they are the checks. Where letters can be lost from an answer, a
    study that could be passed over is retrieved now and then too.
    """

    def __init__(self, spot_checks: bool) -> None:
        self._spot_checks, self._trusted = spot_checks, True
        self._checks = self._unasked = self._passed = 0
        self._last_passed = self._spot_check = ""

    def needs_objects(self, study_uid: str) -> bool:
        return not self._trusted or study_uid == self._spot_check

    def is_worth_asking(self, listed: Sequence[HeaderFacts], whole: bool, optional: bool) -> bool:
        """Says whether to ask for a study's headers: they may save retrieving it, or be checked."""
        if optional or not (whole or any(each.paired for each in listed)):
            return self._trusted
        self._unasked += 1
        due = self._unasked <= _FIRST_CHECKS or not self._unasked % _STUDIES_BETWEEN_CHECKS
        return self._trusted and due

    def lets_pass(self, study_uid: str) -> bool:
        self._passed += 1
        due = self._spot_checks and not self._passed % _STUDIES_BETWEEN_CHECKS
        if due or not self._trusted:
            return False
        self._last_passed = study_uid
        return True

    def is_lost_by(self, faithful: bool) -> bool:
        """Notes a check, and says whether it is the first to fail."""
        was, self._trusted = self._trusted, self._trusted and faithful
        self._checks += 1
        return was and not faithful

    def still_to_check(self) -> str | None:
        """Gives, once, a study to take again and retrieve, if nothing has been checked at all."""
        if self._spot_checks and self._last_passed and not (self._checks or self._spot_check):
            self._spot_check = self._last_passed
            return self._spot_check
        return None


def images_of(study: Mapping[str, Instance]) -> dict[str, Instance]:
    """Gives the objects that may be radiographs."""
    return {at: i for at, i in study.items() if not (is_other_object(i) or _is_note(i))}


def is_other_object(instance: Instance) -> bool:
    """Says whether its listing shows that it is neither a radiograph nor a note on one."""
    header, known = instance.header(), Dataset()
    # The modality is the series', so it counts only where the object's own class is unknown.
    if (keyword := "SOPClassUID" if instance.sop_class_uid else "Modality") in header:
        known.add(header[keyword])
    return not _is_note(instance) and out_of_scope(known) is not None


def has_a_side(image: HeaderFacts) -> bool:
    return any(claim.side != UNPAIRED for claim in image.recorded)


def _is_note(instance: Instance) -> bool:
    """A presentation state may mark an image, and a key object note may reject one."""
    kind = instance.sop_class_uid
    by_class = is_presentation_state(kind) or kind == _KEY_OBJECT_NOTE
    return by_class or instance.listed.get("Modality") in ("PR", "KO")

"""Tells a radiograph from other DICOM objects, and says what those are."""

import re

from pydicom import Dataset, config, uid

from sidemark.dicom.attributes import code, file_meta, first, text

_RADIOGRAPH_CLASSES = {
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.DigitalXRayImageStorageForProcessing,
}
_RADIOGRAPH_MODALITIES = {"CR", "DX", "RG", "DR", "XR", "RX"}
_VAGUE_MODALITIES = {"", "OT", "SC"}
_MODALITIES = {
    "BMD": "a bone density scan",
    "CT": "a CT image",
    "DOC": "a document",
    "ES": "an endoscopy image",
    "IO": "a dental image",
    "KO": "a key object note",
    "MG": "a mammogram",
    "MR": "an MR image",
    "NM": "a nuclear medicine image",
    "PR": "a presentation state",
    "PT": "a PET image",
    "PX": "a dental panorama",
    "RF": "a fluoroscopy image",
    "SR": "a report",
    "US": "an ultrasound image",
    "XA": "an angiography or fluoroscopy image",
    "XC": "a photograph",
}
_CLASS_NAMES = {
    "Media Storage Directory": "a DICOMDIR index",
    "Presentation State": "a presentation state",
    "Key Object": "a key object note",
    " SR ": "a report",
    "Encapsulated": "a document",
    "Mammography|Breast": "a mammogram",
    "Intra-Oral": "a dental image",
    "CT Image": "a CT image",
    "MR Image": "an MR image",
}
_MAY_BEAR_ON_A_RADIOGRAPH = re.compile(
    "Secondary Capture|Presentation State|Key Object| SR |Encapsulated"
)
_OTHER = "another kind of object"
_PAPERWORK = re.compile(
    r"\b(DOSE (REPORT|SHEET|INFO|SUMMARY)|DOSIS(BERICHT|PROTOKOLL)|(EXAM|PATIENT) PROTOCOL"
    r"|SCREEN ?(SAVE|SHOT)|PAPERWORK|REQUISITION|DOCUMENTS?|(REQUEST|CONSENT|ORDER) FORM)\b"
)
_OTHER_EXAM = re.compile(r"\b(CT|MRI?|MRT|IRM|RMN|TAC|TC|US|PET|NM|DXA|DEXA|FLUORO\w*)\b")
_BREAST = re.compile(r"\b(BREASTS?|MAMM?O\w*|MAMMAS?)\b")


def sop_class(ds: Dataset) -> str:
    return first(ds, "SOPClassUID") or first(file_meta(ds), "MediaStorageSOPClassUID")


def is_presentation_state(sop_class_uid: str) -> bool:
    return sop_class_uid.startswith("1.2.840.10008.5.1.4.1.1.11.")


def is_for_processing(ds: Dataset) -> bool:
    intent = code(ds, "PresentationIntentType")
    return intent == "FOR PROCESSING" or sop_class(ds) == uid.DigitalXRayImageStorageForProcessing


def is_of_another_modality(sop_class_uid: str) -> bool:
    """Tells whether this class can hold neither a radiograph nor a word about one, as with CT."""
    kind = uid.UID(sop_class_uid, config.IGNORE)
    standard = kind.type == "SOP Class" and kind not in _RADIOGRAPH_CLASSES
    return standard and not _MAY_BEAR_ON_A_RADIOGRAPH.search(kind.name)


def out_of_scope(ds: Dataset) -> str | None:
    """Says what an object is, in fixed words that quote nothing, or gives None for a radiograph."""
    kind, modality = uid.UID(sop_class(ds), config.IGNORE), code(ds, "Modality")
    captured = "Secondary Capture" in kind.name
    if kind.type == "SOP Class" and kind not in _RADIOGRAPH_CLASSES and not captured:
        known = (what for pattern, what in _CLASS_NAMES.items() if re.search(pattern, kind.name))
        return next(known, _MODALITIES.get(modality, _OTHER))
    if modality in _MODALITIES:
        return _MODALITIES[modality]
    if _BREAST.search(text(ds, "BodyPartExamined").upper() or _exam(ds)):
        return _MODALITIES["MG"]
    if kind in _RADIOGRAPH_CLASSES:
        return None
    # What is left is a secondary capture, a vendor's own class, or an object that names none.
    about = f"{text(ds, 'SeriesDescription')} {text(ds, 'ImageType')}".upper()
    if code(ds, "ConversionType") in ("SD", "DRW", "SYN") or _PAPERWORK.search(about):
        return "a scanned document or a screen capture"
    if modality in _RADIOGRAPH_MODALITIES:
        return None
    if modality not in _VAGUE_MODALITIES:
        return _OTHER
    return "a capture from another kind of exam" if _OTHER_EXAM.search(_exam(ds)) else None


def _exam(ds: Dataset) -> str:
    return text(ds, "StudyDescription").upper()

"""Makes and reads the notes by which IHE's Imaging Object Change Management hides an image."""

from datetime import datetime
from importlib.metadata import version
from io import BytesIO
from uuid import NAMESPACE_OID, uuid5

from pydicom import Dataset, FileMetaDataset, dcmread, uid

from sidemark.dicom.attributes import code, first, items
from sidemark.dicom.guards import failing_as
from sidemark.dicom.scope import sop_class

_TITLES = ("113001", "113037", "113038", "113039")
"""These DCM codes reject for quality, for safety, for a wrong worklist entry, and for age."""
_ALWAYS_SHARED = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyInstanceUID",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
)
_SHARED_IF_PRESENT = (
    "SpecificCharacterSet",
    "IssuerOfPatientID",
    "IssuerOfPatientIDQualifiersSequence",
    "IssuerOfAccessionNumberSequence",
    "StudyDescription",
)


def rejected_uids(ds: Dataset) -> tuple[str, ...]:
    """Gives the SOP Instance UIDs that an object rejects, which only a rejection note does."""
    titles = (
        (code(title, "CodingSchemeDesignator"), first(title, "CodeValue"))
        for title in items(ds, "ConceptNameCodeSequence")
    )
    if sop_class(ds) != uid.KeyObjectSelectionDocumentStorage or not any(
        scheme == "DCM" and value in _TITLES for scheme, value in titles
    ):
        return ()
    evidence = ("CurrentRequestedProcedureEvidenceSequence", "ReferencedSeriesSequence")
    named = items(ds, "ContentSequence", "ReferencedSOPSequence")
    named += items(ds, *evidence, "ReferencedSOPSequence")
    return tuple(sorted({first(each, "ReferencedSOPInstanceUID") for each in named} - {""}))


def derived_uid(*sources: str) -> str:
    """Derives a UID, the same on every try, so that an object sent twice is not there twice."""
    return f"2.25.{uuid5(NAMESPACE_OID, '/'.join(('sidemark', *sources))).int}"


def note_uid(replacement_uid: str) -> str:
    return derived_uid("note", replacement_uid)


def rejection_note(image: bytes, replacement_uid: str, when: datetime) -> bytes:
    """Makes the file of a Key Object Selection (PS3.16 TID 2010) in the image's study."""
    with failing_as("no rejection note can be made from its header"):
        source = dcmread(BytesIO(image), stop_before_pixels=True)
        rejected = [
            _item(
                ReferencedSOPClassUID=source.SOPClassUID,
                ReferencedSOPInstanceUID=source.SOPInstanceUID,
            )
        ]
        series = _item(SeriesInstanceUID=source.SeriesInstanceUID, ReferencedSOPSequence=rejected)
        title = _item(
            CodeValue="113037",
            CodingSchemeDesignator="DCM",
            CodeMeaning="Rejected for Patient Safety Reasons",
        )
        note = _item(
            **dict.fromkeys(_ALWAYS_SHARED),
            SOPClassUID=uid.KeyObjectSelectionDocumentStorage,
            SOPInstanceUID=note_uid(replacement_uid),
            SeriesInstanceUID=derived_uid("series", replacement_uid),
            Modality="KO",
            SeriesNumber=9999,
            InstanceNumber=1,
            ReferencedPerformedProcedureStepSequence=[],
            Manufacturer="Sidemark",
            SoftwareVersions=version("sidemark"),
            ContentDate=f"{when:%Y%m%d}",
            ContentTime=f"{when:%H%M%S}",
            CurrentRequestedProcedureEvidenceSequence=[
                _item(StudyInstanceUID=source.StudyInstanceUID, ReferencedSeriesSequence=[series])
            ],
            ValueType="CONTAINER",
            ConceptNameCodeSequence=[title],
            ContinuityOfContent="SEPARATE",
            ContentTemplateSequence=[_item(MappingResource="DCMR", TemplateIdentifier="2010")],
            ContentSequence=[
                _item(
                    RelationshipType="CONTAINS", ValueType="IMAGE", ReferencedSOPSequence=rejected
                )
            ],
        )
        for keyword in (*_ALWAYS_SHARED, *_SHARED_IF_PRESENT):
            if keyword in source:
                note.add(source[keyword])
        note.file_meta = FileMetaDataset()
        note.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian  # which every archive takes
        note.save_as(buffer := BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def _item(**attributes: object) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item

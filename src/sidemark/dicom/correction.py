"""Writes a side into a header, and keeps the old values in the object (PS3.3 C.12.1.1.9)."""

from collections.abc import Mapping
from copy import deepcopy
from datetime import datetime
from importlib.metadata import version
from io import BytesIO
from typing import BinaryIO

from pydicom import DataElement, Dataset, dcmread, uid

from sidemark.dicom.attributes import items, text, texts
from sidemark.dicom.guards import failing_as
from sidemark.dicom.layout import Encoding, Layout
from sidemark.dicom.patches import Patch
from sidemark.dicom.recorded import recorded_claims
from sidemark.errors import EditError
from sidemark.laterality.series import SideAttributes
from sidemark.laterality.sides import Side

ORIGINAL_ATTRIBUTES = 0x04000561
_MODIFIED_ATTRIBUTES = 0x04000550
_SYSTEM, _APPROVED = "Sidemark ", ", approved by a person"

_LATERALITY, _IMAGE_LATERALITY = 0x00200060, 0x00200062
_SOP_INSTANCE_UID, _SERIES_INSTANCE_UID = 0x00080018, 0x0020000E
_CODES = {
    Side.LEFT: ("7771000", "Left"),
    Side.RIGHT: ("24028007", "Right"),
    Side.BOTH: ("51440002", "Bilateral"),
}
_MODIFIER_PATHS = (
    ("AnatomicRegionSequence", "AnatomicRegionModifierSequence"),
    ("AnatomicRegionModifierSequence",),
    ("PrimaryAnatomicStructureSequence", "PrimaryAnatomicStructureModifierSequence"),
    ("PrimaryAnatomicStructureModifierSequence",),
)
_ODD = "its header is encoded in a way that cannot be changed safely"


def side_patch(
    source: BinaryIO,
    attributes: SideAttributes,
    side: Side | None,
    when: datetime,
    new_uid: str | None = None,
    new_series_uid: str | None = None,
    *,
    approved: bool = False,
) -> Patch:
    """Makes the patch that gives an object these attributes, and records the correction.

    With a `side`, coded modifiers that name another are corrected too. The patched header is
    read back first. Raises `EditError` or `UnreadableError`.
    """
    layout = Layout(source)
    with failing_as(_ODD):
        header = layout.before_pixels()
        before = dcmread(BytesIO(header), force=True)
        changes = _attribute_changes(side_attributes(before), attributes)
        if side:
            changes |= _modifier_changes(dcmread(BytesIO(header), force=True), side)
    try:
        renamed = layout.name_in_meta(new_uid) if new_uid else ()
        uids = {_SOP_INSTANCE_UID: new_uid, _SERIES_INSTANCE_UID: new_series_uid}
        changes |= {tag: DataElement(tag, "UI", value) for tag, value in uids.items() if value}
        patch = Patch(renamed + correction(layout, changes, when, approved=approved).splices)
        after = dcmread(BytesIO(b"".join(patch.apply(BytesIO(header)))), force=True)
    except EditError:
        raise
    except Exception:  # pydicom raises errors of many types, which may quote a value
        raise EditError(_ODD) from None
    records = [len(items(ds, "OriginalAttributesSequence")) for ds in (before, after)]
    if (
        side_attributes(after) != attributes
        or records[1] != records[0] + 1
        or (before.keys() ^ after.keys()) - {*changes, ORIGINAL_ATTRIBUTES}
    ):
        raise EditError(_ODD)
    if side and (other := next((c for c in recorded_claims(after) if c.side != side), None)):
        raise EditError(f"its {other.field} names another side, and Sidemark does not change that")
    return patch


def is_sidemarks(record: Dataset) -> bool:
    """Tells whether Sidemark wrote this item of Original Attributes Sequence."""
    return "ModifyingSystem" in record and text(record, "ModifyingSystem").startswith(_SYSTEM)


def own_corrections(ds: Dataset) -> list[Dataset]:
    """Gives the items of Original Attributes Sequence that Sidemark wrote, the earliest first."""
    return list(filter(is_sidemarks, items(ds, "OriginalAttributesSequence")))


def written_unattended(ds: Dataset) -> bool:
    """Tells whether Sidemark gave the object its side, with no note of a person's approval."""
    record, _ = _own_change_of_side(ds)
    return record is not None and not text(record, "ModifyingSystem").endswith(_APPROVED)


def was_filled(ds: Dataset) -> bool:
    """Tells whether Sidemark gave the object its side, where it had none."""
    record, old = _own_change_of_side(ds)
    return record is not None and old <= {"", "U"}


def _own_change_of_side(ds: Dataset) -> tuple[Dataset | None, set[str]]:
    """Gives the record of the last change of side, if Sidemark made it, and the values before."""
    keywords = ("Laterality", "ImageLaterality")
    sides = {text(ds, keyword) for keyword in keywords} - {""}
    for record in reversed(items(ds, "OriginalAttributesSequence")):
        before = items(record, "ModifiedAttributesSequence")
        old = {text(each, key) for each in before for key in keywords if key in each}
        if old and not old & sides:  # else the side at most moved to the other attribute
            return record if sides and is_sidemarks(record) else None, old
    return None, set()


def correction(
    layout: Layout, changes: Mapping[int, DataElement | None], when: datetime, *, approved: bool
) -> Patch:
    """Makes a patch and its record. None removes an attribute, and `when` needs a time zone."""
    edits = {
        tag: layout.replace(tag, b"" if element is None else layout.encode(element))
        for tag, element in changes.items()
    }
    inside = layout.encoding_inside(ORIGINAL_ATTRIBUTES)
    old = b"".join(_old_value(layout, tag, changes[tag], inside) for tag in sorted(changes))
    record = _record(old, when, inside, _APPROVED if approved else "")
    edits[ORIGINAL_ATTRIBUTES] = layout.append(ORIGINAL_ATTRIBUTES, record)
    return layout.patch(edits)


def takes_laterality(sop_class_uid: str) -> bool:
    """Tells the classes that take Laterality. DX and unknown ones take Image Laterality."""
    return sop_class_uid in (uid.ComputedRadiographyImageStorage, uid.SecondaryCaptureImageStorage)


def side_attributes(ds: Dataset) -> SideAttributes:
    tags = (_LATERALITY, _IMAGE_LATERALITY)
    return SideAttributes(*("\\".join(texts(ds, tag)) if tag in ds else None for tag in tags))


def _old_value(layout: Layout, tag: int, new: DataElement | None, inside: Encoding) -> bytes:
    # An attribute that is being added is recorded as empty.
    stored = layout.raw(tag)
    if new is not None and not stored:
        return inside.element(DataElement(tag, new.VR, None))
    if inside == layout.encoding:
        return stored
    return inside.element(layout.encoding.parse(stored)[tag])


def _record(old_values: bytes, when: datetime, encoding: Encoding, note: str) -> bytes:
    about = (
        DataElement("AttributeModificationDateTime", "DT", f"{when:%Y%m%d%H%M%S.%f%z}"),
        DataElement("ModifyingSystem", "LO", f"{_SYSTEM}{version('sidemark')}{note}"),
        DataElement("SourceOfPreviousValues", "LO", None),
        DataElement("ReasonForTheAttributeModification", "CS", "CORRECT"),
    )
    modified = encoding.sequence(_MODIFIED_ATTRIBUTES, encoding.item(old_values))
    return encoding.item(modified + b"".join(map(encoding.element, about)))


def _attribute_changes(old: SideAttributes, new: SideAttributes) -> dict[int, DataElement | None]:
    values = (
        (_LATERALITY, old.laterality, new.laterality),
        (_IMAGE_LATERALITY, old.image_laterality, new.image_laterality),
    )
    return {
        tag: None if value is None else DataElement(tag, "CS", value)
        for tag, was, value in values
        if value != was
    }


def _modifier_changes(ds: Dataset, side: Side) -> dict[int, DataElement | None]:
    """Corrects the modifiers in `ds` itself, and gives each top-level sequence that changed."""
    changes: dict[int, DataElement | None] = {}
    for path in _MODIFIER_PATHS:
        for modifier in items(ds, *path):
            alone = Dataset()
            alone.AnatomicRegionModifierSequence = [deepcopy(modifier)]  # reading it decodes it
            if any(claim.side != side for claim in recorded_claims(alone)):
                modifier.clear()
                modifier.CodeValue, modifier.CodeMeaning = _CODES[side]
                modifier.CodingSchemeDesignator = "SCT"
                changes[ds[path[0]].tag] = ds[path[0]]
    return changes

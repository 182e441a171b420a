"""Words the reasons for verdicts, each one sentence for a technologist that quotes no free text."""

from collections.abc import Sequence

from sidemark.laterality.evidence import Evidence
from sidemark.laterality.orders import THE_ORDER
from sidemark.laterality.sides import Remark, Saying, Side
from sidemark.laterality.witnesses import UNPAIRED, Claim, Source

SIDE_WORDS: dict[str, str] = {
    Side.LEFT: "left",
    Side.RIGHT: "right",
    Side.BOTH: "both sides",
    UNPAIRED: "unpaired",
}
_SAFE = "it is safe to fill in automatically"
_SOURCES = {
    Source.PIXELS: "the marker",
    Source.OVERLAY: "the marker in the overlay",
    Source.PRESENTATION_STATE: "the annotation saved with the image",
    Source.CLASSIFIER: "the classifier",
}
_SAYINGS = {
    Saying.DOUBT: "may doubt the marker",
    Saying.LEFT: "may name the left side",
    Saying.RIGHT: "may name the right side",
    Saying.BOTH: "may name both sides",
    Saying.UNCLEAR: "holds text that Sidemark cannot read",
}


def out_of_scope(image: Evidence) -> str:
    header = image.header
    if header.out_of_scope:
        return f"This is {header.out_of_scope}, which the audit does not cover."
    if header.paired is False or header.ordered_limb:
        named = f" ({header.body_part})" if header.body_part else ""
        return f"The header names a body part with no left or right{named}."
    return (
        f"The header does not name a paired part and the image looks like {trunk(image)}, "
        "where a marker shows only orientation."
    )


def unreadable(image: Evidence) -> str:
    return (
        f"The image cannot be checked, because {(image.error or 'it has no pixels').rstrip('.')}."
    )


def header_disagrees(image: Evidence, one: Claim, other: Claim) -> str:
    shows = f", and {what_it_shows(image)}" if image.shown else ""
    return _capitalised(f"{says(one)} but {says(other)}{shows}.")


def markers_disagree(image: Evidence) -> str:
    readings = dict.fromkeys((marker.source, marker.side) for marker in image.markers)
    if len({source for source, _ in readings}) == 1:
        return "The image carries both a left and a right marker, but seems to show one limb."
    first, *others = (_reads(source, side) for source, side in readings)
    return f"{first.capitalize()} but {' and '.join(others)}."


def image_disagrees(image: Evidence, claim: Claim) -> str:
    # A console copies the order's side, and the wrong side against the order must be reported.
    ordered = claim.field != THE_ORDER and Claim(THE_ORDER, claim.side) in image.header.described
    return _capitalised(
        f"{says(claim)}{', as does the order,' * ordered} but {what_it_shows(image)}."
    )


def series_disagrees(claim: Claim, side: Side) -> str:
    return f"No marker was read, and {says(claim)} but {series_shows(side)}."


def bones_disagree(image: Evidence, grounds: str) -> str:
    assert image.bones
    cause = "the marker may be wrong" if image.marker else "this may be the other limb"
    bones = f"the bones look like a {SIDE_WORDS[image.bones.side]} limb's"
    return _capitalised(f"{grounds} but {bones}, so {cause} or the image flipped.")


def objects(image: Evidence, objections: Sequence[Remark]) -> str:
    """Names the first field that objects, with all that it says."""
    field = objections[0].field
    said = [each for each in objections if each.field == field]
    elsewhere = not any(each.about or each in image.own_remarks for each in said)
    where = f"{field}, in another file of this study," if elsewhere else field
    return f"{where} {' and '.join(dict.fromkeys(_SAYINGS[each.says] for each in said))}"


def written_against(image: Evidence, objections: Sequence[Remark]) -> str:
    side = SIDE_WORDS[image.header.recorded[0].side]
    return f"Sidemark wrote this side ({side}), but {objects(image, objections)}."


def corrected_in_words(image: Evidence, objections: Sequence[Remark]) -> str:
    return f"{says(image.header.recorded[0])}, but {objects(image, objections)}."


def missing(grounds: str, *, unpaired: bool = False) -> str:
    recorded = "The part is recorded as unpaired" if unpaired else "No side is recorded"
    return f"{recorded} and {grounds}."


def needs_approval(reason: str, obstacle: str) -> str:
    return qualified(reason, f"a person must approve it, because {obstacle}")


def automatic(reason: str, agreeing: Sequence[str]) -> str:
    return qualified(", and ".join([reason.removesuffix("."), *agreeing]), _SAFE)


def withheld(reason: str, obstacle: str) -> str:
    """Gives the reason of a finding that the rules make automatic, but that has to wait."""
    return needs_approval(reason.removesuffix(f"; {_SAFE}."), obstacle)


def unmarked(image: Evidence) -> str:
    if image.recorded is None or image.recorded == UNPAIRED:
        two = " on what looks like both sides of the body" if image.two_limbs else ""
        return f"No marker was read{two}, no side is recorded, and nothing else settles it."
    return f"No marker was read, so the recorded side ({SIDE_WORDS[image.recorded]}) is unchecked."


def agreement(image: Evidence) -> str:
    return f"{says(image.header.recorded[0])} and {what_it_shows(image)}."


def qualified(reason: str, clause: str) -> str:
    return f"{reason.removesuffix('.')}; {clause}."


def says(claim: Claim) -> str:
    return f"{claim.field} says {SIDE_WORDS[claim.side]}"


def series_shows(side: Side) -> str:
    return f"the marked images of this series read {SIDE_WORDS[side]}"


def study_shows(side: Side) -> str:
    return f"the marked images of this study read {SIDE_WORDS[side]}"


def what_it_shows(image: Evidence) -> str:
    assert image.reading and image.marker
    if image.marker is Side.BOTH:
        return "the image is marked both left and right"
    if image.shown is Side.BOTH:
        what = "both limbs" if image.reading.anatomy.paired else trunk(image)
        letter = SIDE_WORDS[image.marker]
        return f"the image seems to show {what}, so its marker ({letter}) gives only orientation"
    return _reads(image.markers[0].source, image.marker)


def trunk(image: Evidence) -> str:
    assert image.reading
    return "a pelvis" if image.reading.anatomy.body_part == "pelvis" else "a chest or abdomen"


def _capitalised(sentence: str) -> str:
    return sentence[0].upper() + sentence[1:]


def _reads(source: Source, side: Side) -> str:
    return f"{_SOURCES[source]} reads {SIDE_WORDS[side]}"

"""An image that an IOCM note rejects is left alone, wherever the two are found."""

from datetime import datetime

import pytest
from samples import write
from service_samples import deliver, drained, finding, image, parsed, serving

import sidemark
from sidemark.demo.archive import encoded
from sidemark.dicom.rejection import rejection_note
from sidemark.store.alerts import list_alerts

pytestmark = pytest.mark.usefixtures("no_model")


def note_on(ds, title="113001"):
    note = parsed(rejection_note(encoded(ds), ds.SOPInstanceUID, datetime.now()))
    note.ConceptNameCodeSequence[0].update({"CodeValue": title, "CodeMeaning": "Rejected"})
    return note


def exposures(*shown):
    """They are of one series, whose Laterality is empty."""
    series = {"SeriesInstanceUID": "1.2.3", "Laterality": ""}
    return [image("a", number, shows, **series) for number, shows in enumerate(shown, 1)]


def save(archive, *objects):
    return [write(ds, archive / str(number)) for number, ds in enumerate(objects)]


@pytest.mark.parametrize(
    ("title", "rejected"),
    [("113001", True), ("113037", True), ("113038", True), ("113039", True), ("113000", False)],
)
def test_in_a_folder_only_the_repeat_is_fixed(db, archive, title, rejected):
    first, repeat = exposures("R", "R")
    files = save(archive, first, repeat, note_on(first, title))
    before = [file.read_bytes() for file in files]
    sidemark.audit_folder(archive, db=db)
    assert ("rejection note" in finding(db, first).reason) == rejected
    sidemark.apply_fix(db, in_place=True)
    changed = [file.read_bytes() != old for file, old in zip(files, before, strict=True)]
    assert changed == [not rejected, True, False]


def test_its_marker_still_keeps_the_other_side_from_being_automatic(db, archive):
    first, repeat = exposures("L", "R")
    save(archive, first, repeat, note_on(first))
    sidemark.audit_folder(archive, db=db)
    assert "because a rejected image" in finding(db, repeat).reason


def test_a_later_note_ends_an_approval_and_leaves_nothing_to_decide(db, archive):
    (ds,) = exposures("R")
    (file,) = save(archive, ds)
    sidemark.audit_folder(archive, db=db)
    sidemark.approve_proposals(file, by="QA", db=db)
    write(note_on(ds), archive / "note")
    sidemark.audit_folder(archive, db=db)
    assert not list(sidemark.plan_fix(db))
    assert not list(sidemark.list_proposals(db, status="pending"))


@pytest.mark.parametrize("protocol", ["dicomweb", "c-get"])
def test_in_an_archive_that_hides_nothing_it_is_left_alone(db, pacs, protocol):
    first, repeat = exposures("R", "R")
    pacs.add(*map(encoded, (first, repeat, note_on(first))))
    sidemark.audit_archive(pacs.url(protocol), settings=pacs.settings(protocol), db=db)
    assert [finding(db, ds).automatic for ds in (first, repeat)] == [False, True]


def test_the_service_heeds_every_note_and_closes_the_alert(db):
    first, second, _ = images = exposures("R", "R", "L")
    for ds in images:
        ds.Laterality = "L"
    with serving(db) as service:
        deliver(service, *images)
        deliver(service, note_on(first), note_on(second))
        with service.database.reading() as connection:
            assert [alert.closed_as for alert in list_alerts(connection)] == ["corrected"]
    assert [finding(db, ds).verdict for ds in images] == ["not_applicable"] * 2 + ["ok"]


def test_the_service_forwards_it_unfilled(db, stand_in):
    (ds,) = exposures("R")
    with serving(db, forward={"to": stand_in.url, "fill": True, "fill_wait_seconds": 0}) as service:
        deliver(service, note_on(ds), ds)
        drained(service)
    forwarded = list(map(parsed, stand_in.taken))
    assert len(forwarded) == 2
    assert not any(each.get("Laterality") or each.get("ImageLaterality") for each in forwarded)

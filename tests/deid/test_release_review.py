"""What a person decides changes the output at once, and holds in every later run."""

import os
import shutil
import sqlite3
import subprocess
import sys
from io import BytesIO

import numpy as np
import pytest
from deid.review_export import Export, listed
from deid_samples import GLOW, as_bytes
from dicom.dicom_samples import add_overlay, image
from pydicom import dcmread, uid
from samples import mode

import sidemark
from sidemark.deid.decisions import Decision
from sidemark.deid.items import ItemState
from sidemark.deid.keys import KeyFileError, locked, open_key
from sidemark.deid.output import BY_A_PERSON, TAKEN_OUT
from sidemark.deid.pixels.by_hand import blanked_as_decided
from sidemark.deid.review import ChangedError, open_review
from sidemark.errors import SettingError, SidemarkError


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return Export.made(tmp_path_factory.mktemp("review"))


@pytest.fixture
def export(made):
    return made.restored()


def release(review, shown, keep, by_hand=()):
    keep = [keep] * len(shown.answers)
    review.release(shown.item.id, shown.version, "ann", keep, by_hand)


def test_what_is_in_doubt_is_held_outside_the_output(export):
    held = export.first["doubt.dcm"].as_json()
    assert (held["status"], held["output"], "error" in held) == ("held", None, False)
    assert held["reason"] == "blanking would take the marker"
    assert (len(export.images()), export.rows(), export.rows("table.csv")) == (1, [], ["1", "2"])
    with export.review() as review:
        assert [each.item.kind for each in listed(review)] == ["image", "report", "report"]
    (page,) = export.key.parent.rglob("index.html")
    assert "Held for a person</h2>" in page.read_text()
    assert f"sidemark release review {export.dest} --key-file" in page.read_text()
    private = [path for path in export.key.parent.rglob("*") if path.is_file()]
    assert {mode(path) for path in private} == {0o600}


def test_decisions_take_effect_at_once_and_outlast_the_summary_and_the_output(export):
    with export.review() as review:
        picture, report, _ = listed(review)
        release(review, picture, keep=False, by_hand=[(200, 100, 260, 140)])
        release(review, report, keep=False, by_hand=[(25, 30)])
        assert listed(review) == []
    reports = [
        "Fracture of the left radius. The [REMOVED] splint is in place <b>.",
        "No fracture of the right [REMOVED]. The [REMOVED] splint is in place.",
    ]
    assert [row.replace("[NAME]", "[REMOVED]") for row in export.rows()] == reports
    file = export.dest / picture.item.name
    pixels = dcmread(file).pixel_array
    assert (pixels[:80, :160] < 255).all() and np.ptp(pixels[100:140, 200:260]) == 0

    written = file.read_bytes(), export.rows()
    assert export.run()["doubt.dcm"].status == "released"
    assert (file.read_bytes(), export.rows()) == written
    shutil.rmtree(export.dest)
    shutil.rmtree(export.key.with_name("key.summaries"))
    export.run()
    assert (file.read_bytes(), export.rows(), export.result.held) == (*written, 0)


def test_a_decision_and_a_word_can_be_changed(export):
    with export.review() as review:
        picture, report, _ = listed(review)
        release(review, picture, keep=False)
        release(review, review.shown(picture.item.id), keep=True)
        assert (dcmread(export.dest / picture.item.name).pixel_array[:80, :160] == 255).any()

        release(review, report, keep=True)
        assert ["Zorvath" in row for row in export.rows()] == [True, True]
        review.settle(report.item.cleaned.doubts[0].word, False, "bo")
        assert ["Zorvath" in row for row in export.rows()] == [False, False]
        review.withhold(report.item.id, review.shown(report.item.id).version, "bo")
    assert [row[:8] for row in export.rows()] == ["Fracture"]
    export.run()
    assert [row[:8] for row in export.rows()] == ["Fracture"]


@pytest.mark.parametrize(("how", "reason"), [("withheld", BY_A_PERSON), ("deleted", TAKEN_OUT)])
def test_an_image_that_was_taken_out_stays_out_with_its_copies(export, how, reason):
    with export.review() as review:
        (shown,) = listed(review, ItemState.RELEASED)
        if how == "withheld":
            review.withhold(shown.item.id, shown.version, "ann")
        else:
            export.images()[0].unlink()
    ds = dcmread(export.root / "export" / "plain.dcm")
    ds.compress(uid.RLELossless, generate_instance_uid=False)
    ds.save_as(export.root / "export" / "copy-transcoded.dcm")
    ds = dcmread(export.root / "export" / "plain.dcm")
    ds.SOPInstanceUID = "1.2.3"
    ds.save_as(export.root / "export" / "copy-renamed.dcm")
    outcomes = [each for name, each in export.run().items() if name != "doubt.dcm"]
    assert [(each.reason, each.failed) for each in outcomes] == [(reason, False)] * 3
    assert export.images() == []

    with export.review() as review:
        release(review, review.shown(shown.item.id), keep=True)
    assert np.array_equal(dcmread(export.dest / shown.item.name).pixel_array, GLOW)


def test_a_file_deleted_from_an_earlier_sidemarks_output_stays_out(export):
    export.key.with_name("key.decisions.db").unlink()
    (ledger,) = export.key.parent.rglob("ledger-1.db")
    with sqlite3.connect(ledger) as database:
        database.execute("DROP TABLE items")
        database.execute("UPDATE files SET outcome = json_remove(outcome, '$.cleaned')")
        database.execute("DELETE FROM files WHERE status = 'held'")
    database.close()
    export.images()[0].unlink()
    assert export.run()["plain.dcm"].reason == TAKEN_OUT


def test_a_withdrawn_patient_leaves_and_stays_out_until_that_is_undone(export):
    with export.review() as review:
        release(review, listed(review)[1], keep=True)
    words = ["release", "withdraw", export.dest, "5001", "--key-file", export.key]
    done = subprocess.run([sys.executable, "-m", "sidemark.cli", *words], capture_output=True)
    assert b"deleted 1 file and 2 rows" in done.stdout
    pseudonym = done.stdout.split()[1].strip(b",").decode()
    assert [path for path in export.root.rglob("*") if pseudonym in str(path)] == []

    assert export.run()["plain.dcm"].reason == "its patient has been withdrawn"
    assert (export.images(), len(export.rows()), export.rows("table.csv")) == ([], 1, ["1"])
    sidemark.withdraw_patient(export.dest, pseudonym.lower(), key_file=export.key, undo=True)
    assert export.run()["plain.dcm"].status == "released"
    assert (len(export.rows()), export.rows("table.csv")) == (2, ["1", "2"])


def test_a_box_is_blanked_in_every_frame_and_the_overlay_of_a_compressed_file():
    frames = np.stack([GLOW, GLOW[::-1] // 2])
    ds = add_overlay(image(frames, 8), np.ones(GLOW.shape, bool))
    ds.compress(uid.RLELossless)
    decision = Decision(True, "ann", by_hand=((30, 20, 60, 50),))
    out = dcmread(BytesIO(blanked_as_decided(decision, b"", as_bytes(ds))[0]))
    box = np.zeros(GLOW.shape, bool)
    box[20:50, 30:60] = True
    assert out.file_meta.TransferSyntaxUID == uid.RLELossless
    assert not np.ptp(out.pixel_array[:, box], axis=1).any()
    assert np.array_equal(out.pixel_array[:, ~box], frames[:, ~box])
    assert np.array_equal(out.overlay_array(0x6000), ~box)


def test_a_source_whose_name_is_not_utf_8_can_be_reviewed(export):
    name = os.fsdecode(b"copy-M\xfcller.dcm")
    ds = dcmread(export.root / "export" / "doubt.dcm")
    ds.SOPInstanceUID = "1.2.3"
    ds.save_as(export.root / "export" / name)
    assert export.run()[name].status == "held"
    with export.review() as review:
        shown = listed(review)[-1]
        assert review.picture(shown.item.id, 0, before=True).startswith(b"\xff\xd8")
        release(review, shown, keep=True)
    assert len(export.images()) == 3  # the file with the same pixels needs no second look


def test_what_cannot_be_right_is_refused_and_changes_nothing(export, tmp_path):
    with export.review() as review:
        picture, report, other = listed(review)
        for keep, by_hand in [([], []), ([True], [(0, 0, 9, 9999)]), ([True], [(5, 9)])]:
            with pytest.raises(SettingError):
                review.release(picture.item.id, picture.version, "ann", keep, by_hand)
        with locked(open_key(export.key)), pytest.raises(KeyFileError, match="another run"):
            release(review, picture, keep=True)
        with pytest.raises(SettingError, match="no patient"):
            review.withdraw("4040", "ann")
        assert len(listed(review)) == 3
        release(review, report, keep=False)
        with pytest.raises(ChangedError):
            release(review, other, keep=True)
    for dest, key, message in [
        (tmp_path, export.key, "not an output folder"),
        (export.dest, tmp_path / "key", "not made with the key"),
    ]:
        with pytest.raises(SidemarkError, match=message), open_review(dest, key, None):
            pass
    assert list(tmp_path.iterdir()) == []

"""Building a data set from a folder, and building it again."""

import io
import json
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import cv2
import imagecodecs
import numpy as np
import pytest
from dataset_samples import build, edit_by_hand, exam, picture, put, rows_by_number
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate
from samples import mode

from sidemark.dataset.curation import drawn_split
from sidemark.dataset.folder import DataSet
from sidemark.dataset.pictures import (
    DuplicateIndex,
    as_png,
    from_png,
    perceptual_hash,
    same_picture,
)
from sidemark.dataset.summary import in_words
from sidemark.dataset.table import COLUMNS, Origin, contradictions, image_id, set_label
from sidemark.dicom.pictures import load_radiograph
from sidemark.errors import SidemarkError
from sidemark.training.labels import read_labels


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "set"


def as_jpeg(ds):
    ds.PixelData = encapsulate([imagecodecs.jpeg8_encode(ds.pixel_array, level=60)])
    ds["PixelData"].VR, ds["PixelData"].is_undefined_length = "OB", True
    ds.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    return ds


def test_nothing_of_the_input_is_in_the_folder_and_all_is_private(archive, folder, open_umask):
    image = exam(1, Laterality="L", SeriesDescription="SECRET LAT", StationName="SECRET")
    put(archive / "SECRET", image)
    made = build(archive, folder)
    for path in (folder, *folder.rglob("*"), *(folder.parent / "keys").iterdir()):
        assert mode(path) == (0o700 if path.is_dir() else 0o600)
    for path in folder.rglob("*"):
        content = path.name.encode() + (path.read_bytes() if path.is_file() else b"")
        for secret in ("SECRET", image.StudyInstanceUID, image.SOPInstanceUID, str(archive)):
            assert secret.encode() not in content
    row = rows_by_number(folder)[1]
    assert np.array_equal(load_radiograph(folder / row["file"]).pixels, image.pixel_array)
    traced = (folder.parent / "keys" / "key.images.csv").read_text().splitlines()[1]
    assert traced.startswith(f"{row['file']},{archive}/SECRET/SECRET0001-1.dcm,")
    assert "NOT DE-IDENTIFIED: 1 image" in "".join(in_words(made))
    assert "NOT DE-IDENTIFIED: 1 image" in (folder / "README.txt").read_text()


def test_another_programs_word_is_not_taken_for_clean_pixels(archive, folder):
    put(archive, exam(1, PatientIdentityRemoved="YES"))
    made = build(archive, folder)
    assert (made.not_deidentified, made.only_said_deidentified) == (0, 1)
    assert "SECRET" not in (folder / "labels.csv").read_text()


def test_a_bad_file_is_named_and_the_rest_go_on(archive, folder):
    scan = exam(3, Modality="CT", SOPClassUID=uid.CTImageStorage)
    put(archive, exam(1), exam(2), scan)
    os.truncate(cut := archive / "SECRET0002-1.dcm", 2000)
    (archive / "notes.txt").write_text("not an image")
    made = build(archive, folder)
    assert (made.images, made.passed_over) == (1, 2)
    assert made.failed == [(str(cut), "the pixel data is truncated")]


def test_a_marker_in_an_overlay_plane_shows_in_the_picture_even_on_white(archive, folder):
    image, plane = exam(1), np.zeros((96, 80), np.uint8)
    plane[10:20, 10:13] = 1
    for element, vr, value in [(0x10, "US", 96), (0x11, "US", 80), (0x40, "CS", "G")]:
        image.add_new((0x6000, element), vr, value)
    for element, vr, value in [(0x50, "SS", [1, 1]), (0x100, "US", 1), (0x102, "US", 0)]:
        image.add_new((0x6000, element), vr, value)
    image.add_new((0x6000, 0x3000), "OW", np.packbits(plane, bitorder="little").tobytes())
    image.PixelData = np.full((96, 80), 255, np.uint8).tobytes()[:2000] + image.PixelData[2000:]
    put(archive, image)
    build(archive, folder)
    pixels = load_radiograph(folder / rows_by_number(folder)[1]["file"]).pixels
    assert np.array_equal(pixels == 255, plane == 1)


def test_copies_under_other_uids_and_encodings_are_one_image(archive, folder):
    pixels = picture(1)
    packed, lettered = exam(2, "one", pixels), pixels.copy()
    packed.compress(uid.RLELossless)
    lettered[8:24, 8:11] = lettered[21:24, 8:18] = 255
    put(
        archive,
        exam(1, "one", pixels),
        packed,
        exam(3, "one", 255 - pixels, PhotometricInterpretation="MONOCHROME1"),
        as_jpeg(exam(4, "one", pixels, Laterality="R")),
        exam(5, "one", lettered),
        exam(6, "one", pixels[:, ::-1].copy()),
    )
    assert build(archive, folder).duplicates == 3
    rows = rows_by_number(folder)
    assert (sorted(rows), rows[1]["marker"]) == ([1, 5, 6], "R")
    assert len(list((folder / "images").iterdir())) == 3


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(50, 95))
def test_a_lossy_copy_is_found_and_another_picture_is_not(seed, quality):
    pixels, other, known = picture(seed), picture(seed + 1), DuplicateIndex()
    lossy = imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(pixels, level=quality))
    known.add("first", perceptual_hash(pixels))
    assert list(known.like(perceptual_hash(lossy))) == ["first"]
    assert same_picture(pixels, lossy)
    assert not same_picture(pixels, other)


def test_copies_that_disagree_give_no_side_and_are_listed(archive, folder):
    put(archive, exam(1, "one", picture(1), Laterality="L"))
    build(archive, folder)
    put(archive, exam(2, "one", picture(1), Laterality="R"))
    build(archive, folder)
    row = rows_by_number(folder)[1]
    assert (row["marker"], row["side"], row["recorded_side"]) == ("", "", "")
    assert ",disputed," in (folder / "contradictions.csv").read_text()


def test_patients_who_share_an_image_become_one_and_never_move_into_the_test(archive, folder):
    put(archive, exam(1), exam(2))
    build(archive, folder, split="0/0/100")
    edit_by_hand(folder, lambda rows: rows[2].update(split="train"))
    put(archive, exam(3, 2, exam(1).pixel_array), exam(4, 1))
    made = build(archive, folder)
    rows = rows_by_number(folder)
    assert {(row["group"], row["split"]) for row in rows.values()} == {(rows[1]["group"], "train")}
    assert (sorted(rows), made.moved, rows[1]["flags"]) == ([1, 2, 4], 1, "several-patients")


def test_a_study_stays_in_one_split_whoever_its_images_are_filed_under(archive, folder):
    put(archive, *(exam(1, f"alias {number}", instance=number) for number in range(1, 9)))
    sizes = build(archive, folder, split="34/33/33").splits.values()
    assert sorted(size["images"] for size in sizes) == [0, 0, 8]


def test_it_says_when_patients_cannot_be_told_apart(archive, folder):
    put(archive, exam(1), exam(2, PatientID="ANON", PatientName=""))
    assert "No patient is named for 1 image," in " ".join(in_words(build(archive, folder)))
    assert rows_by_number(folder)[2]["flags"] == "no-patient"


def test_notes_without_a_heading_outlast_a_build_and_stay_legible_to_excel(archive, folder):
    put(archive, exam(1))
    build(archive, folder)
    header, row = (folder / "labels.csv").read_text().splitlines()
    (folder / "labels.csv").write_text(f"{header},,,\n{row},schräg,two,\n", "utf-8-sig")
    build(archive, folder)
    saved = (folder / "labels.csv").read_text("utf-8")
    assert (saved[0], saved.endswith(",schräg,two\n")) == ("\ufeff", True)


def test_splits_are_by_patient_and_stay_as_the_data_set_grows(archive, folder, tmp_path):
    put(archive, *(exam(number, number % 10 + 1) for number in range(1, 16)))
    build(archive, folder, split="40/30/30", seed=5)
    first = rows_by_number(folder)
    put(archive, *(exam(number, number % 20 + 1) for number in range(16, 31)))
    assert build(archive, folder).added == 15
    grown = rows_by_number(folder)
    assert {number: grown[number] for number in first} == first
    assert len({(row["group"], row["split"]) for row in grown.values()}) == 15
    build(archive, tmp_path / "afresh", split="40/30/30", seed=5)
    assert rows_by_number(tmp_path / "afresh") == grown
    assert sum(example.path.is_file() for example in read_labels(folder / "labels.csv")) == 30


@pytest.mark.parametrize("shares", [(70, 20, 10), (0, 0, 100), (50, 50, 0)])
def test_the_splits_have_their_shares_and_follow_the_seed(shares):
    drawn = [[drawn_split(f"P{n}", seed, shares) for n in range(4000)] for seed in (0, 1)]
    counts = [Counter(drawn[0])[split] / 40 for split in ("train", "validation", "test")]
    assert counts == pytest.approx(shares, abs=2.5)
    assert sum(counts) == pytest.approx(100)
    assert (drawn[0] == drawn[1]) == (100 in shares)


def test_another_hospital_is_external_except_for_patients_already_there(archive, folder, tmp_path):
    put(archive, exam(1))
    put(tmp_path / "other", exam(2), exam(3, 1))
    build(archive, folder, split="100/0/0")
    build(tmp_path / "other", folder, external=True, name="St Mary")
    assert {n: (row["split"], row["source"]) for n, row in rows_by_number(folder).items()} == {
        1: ("train", "site"),
        2: ("external", "St Mary"),
        3: ("train", "St Mary"),
    }


def test_building_again_keeps_every_correction(archive, folder):
    put(archive, *(exam(number, Laterality="L") for number in range(1, 7)))
    build(archive, folder, split="100/0/0")
    confirmed = image_id(rows_by_number(folder)[1])
    with DataSet.open(folder).editing() as rows:
        set_label(rows[confirmed], "marker", "L", Origin.REVIEW)

    def correct(rows):
        rows[2].update(marker="none", fracture="ja; distal")
        rows[3].update(marker="", boxes="R 1 2 30 40", split="test")
        rows[6].update(group=rows[3]["group"], split="test")
        del rows[4]

    edit_by_hand(folder, correct)
    put(archive, *(exam(n, Laterality="R") for n in range(1, 7)), exam(7, 3), exam(8, 6))
    for _ in range(2):
        made = build(archive, folder)
        rows = rows_by_number(folder)
        assert [(rows[n]["marker"], rows[n]["marker_from"]) for n in (1, 2, 3, 5)] == [
            ("L", "review"),
            ("none", "edited"),
            ("", "edited"),
            ("R", "header"),
        ]
        assert (rows[2]["fracture"], rows[3]["boxes"]) == ("ja; distal", "R 1 2 30 40")
        assert [rows[n]["split"] for n in (3, 6, 7, 8)] == ["test"] * 4
        assert (4 not in rows, made.deleted_rows, made.duplicates) == (True, 1, 0)


@pytest.mark.parametrize(
    ("slip", "complaint"), [(b",tset,", "'split' is 'tset'"), (b',"test,', "quotation mark")]
)
def test_a_table_that_cannot_be_read_is_left_alone(archive, folder, slip, complaint):
    put(archive, exam(1), exam(2))
    build(archive, folder, split="0/0/100")
    spoilt = (folder / "labels.csv").read_bytes().replace(b",test,", slip, 1)
    (folder / "labels.csv").write_bytes(spoilt)
    with pytest.raises(SidemarkError, match=complaint):
        build(archive, folder)
    assert (folder / "labels.csv").read_bytes() == spoilt


def test_a_stopped_build_carries_on_and_can_be_traced(archive, folder):
    def stop(step, done, total):
        if done == 2:
            raise KeyboardInterrupt

    put(archive, exam(1), exam(2), exam(3))
    with pytest.raises(KeyboardInterrupt):
        build(archive, folder, progress=stop)
    with (folder / ".build" / "copies.jsonl").open("a") as journal:
        journal.write('{"image": "i12')
    taken = []
    build(archive, folder, progress=lambda *step: taken.append(step))
    assert (len(taken), sorted(rows_by_number(folder))) == (1, [1, 2, 3])
    assert build(archive, folder).added == 0


def test_two_writers_lose_nothing(archive, folder):
    put(archive, *map(exam, range(1, 9)))
    build(archive, folder)
    data = DataSet.open(folder)

    def review(name):
        with data.editing() as rows:
            set_label(rows[name], "marker", "R", Origin.REVIEW)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(review, data.rows()))
    assert [row["marker"] for row in data.rows().values()] == ["R"] * 8


def test_contradictions_come_worst_first_and_end_with_a_persons_word():
    cases = {
        "sure": ("L", "header", "R", "0.99"),
        "less-sure": ("R", "description", "L", "0,7"),
        "two-letters": ("L", "header", "both", "1"),
        "unmarked": ("L", "header", "none", "0"),
        "agrees": ("L", "header", "L", "1"),
        "reviewed": ("L", "review", "R", "1"),
        "no-label": ("", "", "R", "1"),
    }
    columns = ("marker", "marker_from", "proposed_marker", "proposed_confidence")
    rows = [
        dict.fromkeys(COLUMNS, "") | dict(zip(columns, cells, strict=True), file=name)
        for name, cells in reversed(cases.items())
    ]
    assert [each.row["file"] for each in contradictions(rows)] == list(cases)[:4]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (lambda _: {"seed": 1}, "another seed"),
        (lambda _: {"split": "80/10/10"}, "another split"),
        (lambda _: {"split": "70/20/20"}, "add up to 100"),
        (lambda _: {"name": "=cmd()"}, "starts with a letter"),
        (lambda _: {"since": "2024-01-01"}, "archive's URL"),
        (lambda top: {"key_file": top / "mistyped"}, "does not exist"),
        (lambda top: {"key_file": top / "other-key"}, "another key"),
        (lambda top: {"folder": top / "new", "key_file": top / "new" / "key"}, "lies inside"),
        (lambda top: {"folder": top / "archive" / "set"}, "lies inside"),
        (lambda top: {"folder": top / "keys"}, "holds other files"),
        (lambda top: {"folder": top / "new", "source": top / "set"}, "no DICOM radiograph"),
    ],
)
def test_what_would_spoil_a_data_set_is_refused(archive, folder, tmp_path, options, complaint):
    put(archive, exam(1))
    build(archive, folder)
    build(archive, tmp_path / "other", key_file=tmp_path / "other-key")
    before = (folder / "labels.csv").read_bytes()
    with pytest.raises(SidemarkError, match=complaint):
        build(**{"source": archive, "folder": folder} | options(tmp_path))
    assert (folder / "labels.csv").read_bytes() == before


def test_a_later_format_is_refused(folder):
    folder.mkdir()
    (folder / "dataset.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(SidemarkError, match="later release"):
        DataSet.open(folder)


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (700, 601)])
def test_a_picture_is_a_png_that_other_decoders_read_back_exactly(shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)[:, ::-1]
    with Image.open(io.BytesIO(png := as_png(pixels))) as opened:
        assert (opened.mode, np.asarray(opened).tolist()) == ("L", pixels.tolist())
    assert np.array_equal(from_png(png), pixels)


def test_a_large_images_hash_is_that_of_all_its_pixels_as_earlier_data_sets_hold_it():
    pixels = picture(1, (2501, 2047))
    tones = cv2.resize(pixels.astype(np.float32), (8, 8), interpolation=cv2.INTER_AREA)
    earlier = np.rint((tones - tones.mean()) * 32 / tones.std())
    now = np.frombuffer(bytes.fromhex(perceptual_hash(pixels).split()[1]), np.int8)
    assert np.abs(earlier.ravel() - now).max() <= 1

"""From DICOM files with a hospital's own letters and codes through `learn` to `fix` and `undo`."""

import json

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset, dcmread
from samples import radiograph, write

from sidemark.demo.archive import trimmed, unmarked_leg
from sidemark.dicom.facts import header_facts
from sidemark.vision.inputs import scaled


def leg(number):
    side = "LR"[number % 2]
    pixels = scaled(trimmed(unmarked_leg()), 440)[:, :: -1 if side == "R" else 1]
    picture = Image.fromarray(np.ascontiguousarray(pixels))
    place = (14 + number % 5, 120 + 3 * number)
    letter = {"L": "E", "R": "D"}[side]
    ImageDraw.Draw(picture).text(place, letter, 255, ImageFont.load_default(30), stroke_width=1)
    code = Dataset()
    code.CodeValue, code.CodingSchemeDesignator = f"X40{number % 2}", "99LOCAL"
    recorded = {"Laterality": side} if number < 36 else {"Laterality": "U"} if number < 42 else {}
    return radiograph(np.array(picture), str(number), ProcedureCodeSequence=[code], **recorded)


def test_a_portuguese_hospital_is_repaired_with_no_option(cli, archive, tmp_path, browser):
    for number in range(48):
        write(leg(number), archive / f"{number:02}.dcm")
    before = {path: path.read_bytes() for path in archive.iterdir()}
    assert "sidemark learn" in cli("audit", archive, "--workers", 1).stdout

    learnt = cli("learn").stdout
    assert "Alphabet: adopted. This site writes D/E" in learnt
    assert "Now 6 of 12 missing sides are automatic, against 0 before." in learnt
    again = cli("audit", archive).stdout
    assert "48 unchanged files skipped" in again and "sidemark learn" not in again
    assert "36 of 36 studies would have got it back" in again

    page = browser.new_page()
    page.goto((tmp_path / "sidemark-learnt.html").as_uri())
    assert page.locator(".crops img").count() == 24
    assert "X400\tLeft, in 18 studies" in page.inner_text("main")
    assert "SECRET" not in page.content()
    page.close()

    cli("profile", "turn-on", "default-unpaired", "ROOM 1", "--by", "A")
    assert "Rule default-unpaired is on at ROOM 1" in cli("profile", "show").stdout
    cli("fix", "--apply", "--in-place")
    assert [header_facts(dcmread(path)).recorded[0].side for path in sorted(before)] == [*"LR"] * 24
    assert json.loads(cli("undo", "--list", "--json").stdout)["profile"] == 2
    cli("audit", archive, "--workers", 1)
    test = json.loads(cli("self-test", "--json").stdout)
    assert (test["written_by_sidemark"], test["overall"]["studies"]) == (12, 36)
    assert test["untyped"]["studies"] == 0
    cli("undo", "--last")
    assert before == {path: path.read_bytes() for path in archive.iterdir()}

"""Boxes out and in, as COCO and YOLO define them."""

import json
import shutil

import pytest
import yaml
from dataset_samples import build, edit_by_hand, exam, put, rows_by_number

from sidemark.dataset.exchange import export_boxes, import_boxes
from sidemark.dataset.job import list_contradictions
from sidemark.dataset.table import image_id
from sidemark.errors import SidemarkError


@pytest.fixture
def folder(archive, tmp_path):
    """Of 80 by 96 pixels: two letters, no marker, the model's box, and nothing."""
    put(archive, *(exam(number, Laterality="L") for number in range(1, 5)))
    build(archive, tmp_path / "set", split="100/0/0")

    def label(rows):
        rows[1].update(marker="both", marker_from="review", boxes="L 8 12 24 36;R 60 80 80 96")
        rows[2].update(marker="none", marker_from="review", split="validation")
        rows[3].update(proposed_marker="R", proposed_boxes="R 11 13 22 27")

    edit_by_hand(tmp_path / "set", label)
    return tmp_path / "set"


def names(folder):
    return {number: image_id(row) for number, row in rows_by_number(folder).items()}


def coco(file, name, bbox=(10, 20, 30, 40), category="left", **image):
    document = {
        "images": [{"id": 7, "file_name": name, "width": 80, "height": 96} | image],
        "categories": [{"id": 0, "name": "R"}, {"id": 5, "name": category}],
        "annotations": [{"id": 1, "image_id": 7, "category_id": 5, "bbox": bbox}],
    }
    file.write_text(json.dumps(document))
    return file


def test_coco_has_corner_and_size_and_only_true_boxes(folder, tmp_path):
    done = export_boxes(folder, tmp_path / "out", "coco")
    assert (done.images, done.boxes, done.left_out, done.deidentified) == (2, 2, 2, False)
    train = json.loads((tmp_path / "out/annotations/instances_train.json").read_text())
    letters = {each["id"]: each["name"] for each in train["categories"]}
    boxes = [(letters[a["category_id"]], a["bbox"], a["area"]) for a in train["annotations"]]
    assert boxes == [("L", [8, 12, 16, 24], 384), ("R", [60, 80, 20, 16], 320)]
    (image,) = train["images"]
    assert (image["width"], image["height"]) == (80, 96)
    assert (tmp_path / "out/images/train" / image["file_name"]).is_file()


def test_yolo_has_centre_and_size_as_fractions(folder, tmp_path):
    export_boxes(folder, out := tmp_path / "out", "yolo")
    settings, name = yaml.safe_load((out / "data.yaml").read_text()), names(folder)
    assert settings["names"] == {0: "L", 1: "R"}
    assert (out / settings["val"] / f"{name[2]}.png").is_file()
    assert (out / f"labels/validation/{name[2]}.txt").read_text() == ""
    assert (out / f"labels/train/{name[1]}.txt").read_text().splitlines() == [
        "0 0.200000 0.250000 0.200000 0.250000",
        "1 0.875000 0.916667 0.250000 0.166667",
    ]


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_a_round_trip_never_turns_the_models_boxes_into_labels(folder, tmp_path, format):
    assert export_boxes(folder, tmp_path / "out", format, proposed=True).proposed == 1
    edit_by_hand(folder, lambda rows: rows[1].update(boxes=""))
    done, rows = import_boxes(folder, tmp_path / "out"), rows_by_number(folder)
    assert (done.changed, done.proposals) == ([rows[1]["file"]], [rows[3]["file"]])
    assert (rows[1]["boxes"], rows[1]["boxes_from"]) == ("L 8 12 24 36;R 60 80 80 96", "import")
    assert [(rows[n]["marker"], rows[n]["boxes"]) for n in (3, 4)] == [("L", "")] * 2
    import_boxes(folder, tmp_path / "out", accept_proposals=True)
    row = rows_by_number(folder)[3]
    assert (row["marker"], row["marker_from"], row["boxes_from"]) == ("R", "proposal", "proposal")


@pytest.mark.parametrize(
    ("file", "classes"),
    [
        ("classes.txt", "Right\r\nleft\r\nruler\r\n"),
        ("data.yaml", "nc: 3\nnames: ['R', 'L', 'ruler']"),
        ("data.yaml", "names:\n  1: L\n  0: R\n  2: ruler"),
    ],
)
def test_yolo_classes_go_by_their_names(folder, tmp_path, file, classes):
    (tmp_path / "in/valid/labels").mkdir(parents=True)
    (tmp_path / "in" / file).write_text(classes)
    boxes = tmp_path / f"in/valid/labels/{names(folder)[4]}_png.rf.0af3.txt"
    boxes.write_text("0 0.5 0.25 0.25 0.5\n\n2 .5 .5 .1 .1\n")
    assert import_boxes(folder, tmp_path / "in").other_classes == 1
    row = rows_by_number(folder)[4]
    assert (row["boxes"], row["marker"], row["marker_from"]) == ("R 30 0 50 48", "R", "import")
    assert (row["side"], row["recorded_side"]) == ("", "L")


def test_a_patient_in_two_splits_is_not_exported(folder, tmp_path):
    edit_by_hand(folder, lambda rows: rows[2].update(group=rows[1]["group"], source="other"))
    with pytest.raises(SidemarkError, match=r"the patient 'P\w+' is in both"):
        export_boxes(folder, tmp_path / "out", "coco")


def test_a_marker_that_was_only_typed_over_counts_as_a_persons(folder, tmp_path):
    edit_by_hand(folder, lambda rows: rows[3].update(marker="none"))
    edit_by_hand(folder, lambda rows: rows[4].update(marker="R", proposed_marker="L"))
    assert list_contradictions(folder) == []
    assert import_boxes(folder, coco(tmp_path / "in.json", names(folder)[4])).changed == []
    row = rows_by_number(folder)[4]
    assert (row["marker"], row["marker_from"]) == ("R", "edited")


@pytest.mark.parametrize("number", [1, 2, 4])
def test_a_persons_label_is_replaced_only_when_asked(folder, tmp_path, number):
    edit_by_hand(folder, lambda rows: rows[1].update(boxes_from="review"))
    edit_by_hand(folder, lambda rows: rows[4].update(boxes_from="review"))
    before = rows_by_number(folder)[number]
    file = coco(tmp_path / "in.json", f"C:\\work\\3f-{names(folder)[number]}.png")
    assert import_boxes(folder, file).kept == [before["file"]]
    assert rows_by_number(folder)[number] == before
    import_boxes(folder, file, overwrite=True)
    after = rows_by_number(folder)[number]
    assert (after["boxes"], after["marker"]) == ("L 10 20 40 60", "L")


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ({"width": 640, "height": 640}, "was resized"),
        ({"bbox": [100, 20, 30, 40]}, "outside the image"),
        ({"bbox": [0.1, 0.2, 0.1, 0.1]}, "empty"),
        ({"bbox": [10, 20, -5, 40]}, "empty"),
        ({"bbox": [10, 20, float("nan"), 40]}, "not made of numbers"),
        ({"bbox": [10, 20]}, "not COCO's JSON"),
        ({"id": 8}, "7 is used but not given"),
        ({"file_name": "IM1.png"}, "names none of the images"),
    ],
)
def test_faulty_coco_changes_nothing(folder, tmp_path, fault, complaint):
    before = (folder / "labels.csv").read_bytes()
    with pytest.raises(SidemarkError, match=complaint):
        import_boxes(folder, coco(tmp_path / "in.json", names(folder)[4], **fault))
    assert (folder / "labels.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("file", "content", "complaint"),
    [
        ("{}.txt", "0 40 48 10 10", "line 1: the numbers are not fractions"),
        ("{}.txt", "\n2 .5 .5 .1 .1", "line 2: the class 2 has no name"),
        ("{}.txt", "0 .5 .5 .1 .1 0.98", "not of the form"),
        ("{}.txt", "0 .5 .5 .1 .1", "twice, with different boxes"),
        ("classes.txt", "R\nL\n", "number the classes differently"),
        ("data.yaml", "nc: 2", "does not list the classes"),
    ],
)
def test_faulty_yolo_is_refused(folder, tmp_path, file, content, complaint):
    export_boxes(folder, tmp_path / "out", "yolo")
    (tmp_path / "out" / file.format(names(folder)[1])).write_text(content)
    with pytest.raises(SidemarkError, match=complaint):
        import_boxes(folder, tmp_path / "out")


def test_yolo_without_class_names_is_not_guessed_at(folder, tmp_path):
    export_boxes(folder, tmp_path / "out", "yolo")
    shutil.move(tmp_path / "out/labels", tmp_path / "bare")
    with pytest.raises(SidemarkError, match="holds neither"):
        import_boxes(folder, tmp_path / "bare")

"""Boxes as COCO's object detection format: [x, y, width, height] in pixels from the top left."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sidemark.dataset.annotations import LETTERS, Annotated, Drawn, letter_of, read_text
from sidemark.dataset.folder import DataSetError, write_whole
from sidemark.store.private import make_private_folder


def write_coco(folder: Path, splits: Mapping[str, Sequence[Annotated]]) -> None:
    """One file for each split. The numbers run on through all of them."""
    make_private_folder(folder / "annotations")
    image_number = box_number = 0
    for split, annotated in splits.items():
        images, annotations = [], []
        for image in annotated:
            image_number += 1
            size = {"width": image.width, "height": image.height}
            images.append({"id": image_number, "file_name": f"{image.name}.png", **size})
            for letter, (x0, y0, x1, y1) in image.boxes:
                box_number += 1
                annotations.append(
                    {
                        "id": box_number,
                        "image_id": image_number,
                        "category_id": LETTERS.index(letter) + 1,
                        "bbox": [x0, y0, x1 - x0, y1 - y0],
                        "area": (x1 - x0) * (y1 - y0),
                        "segmentation": [],
                        "iscrowd": 0,
                    }
                )
        document = {
            "info": {"description": "Side markers on radiographs"},
            "licenses": [],
            "categories": [
                {"id": number, "name": letter, "supercategory": "marker"}
                for number, letter in enumerate(LETTERS, 1)
            ],
            "images": images,
            "annotations": annotations,
        }
        file = folder / "annotations" / f"instances_{split}.json"
        write_whole(file, json.dumps(document).encode())


def read_coco(file: Path) -> list[Drawn]:
    try:
        return _drawn(json.loads(read_text(file)), file)
    except (ValueError, RecursionError, OverflowError) as error:
        raise DataSetError(f"{file}: not COCO's JSON: {error}") from None
    except KeyError as error:
        raise DataSetError(f"{file}: not COCO's JSON: {error} is used but not given") from None
    except TypeError:
        raise DataSetError(f"{file}: not COCO's JSON of images and annotations") from None


def _drawn(document: Any, file: Path) -> list[Drawn]:
    letters = {key: letter_of(each["name"]) for key, each in _by_id(document["categories"]).items()}
    if not any(letters.values()):
        raise DataSetError(f"{file}: no category is named L, R, left or right")
    images = {
        key: Drawn(file, str(each["file_name"]), (int(each["width"]), int(each["height"])))
        for key, each in _by_id(document["images"]).items()
    }
    for annotation in document["annotations"]:
        image = images[annotation["image_id"]]
        x, y, width, height = map(float, annotation["bbox"])
        image.boxes.append((letters[annotation["category_id"]], (x, y, x + width, y + height)))
    return list(images.values())


def _by_id(listed: Any) -> dict[object, Any]:
    found = {each["id"]: each for each in listed}
    if len(found) < len(listed):
        raise ValueError("two images or two categories have one id")
    return found

"""Rows that start with an L or R: how they are spelt at any angle."""

import math

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from sidemark.vision.finder import Candidate
from sidemark.vision.letters import LETTERS, LetterDetection
from sidemark.vision.rows import Meaning, RowSpeller, meaning_of, spelt


@pytest.fixture(scope="module")
def speller():
    return RowSpeller()


def checked(speller, row, degrees=0, mirrored=False, starts_row=1.0):
    """The row starts in the image's middle, and the reader's direction is a little off."""
    picture = Image.new("L", (300, 300), 30)
    ImageDraw.Draw(picture).text((141, 161), row, 230, ImageFont.load_default(30), "ls")
    pixels = np.array(picture.rotate(-degrees, Image.BILINEAR))
    if mirrored:
        pixels, degrees = np.ascontiguousarray(pixels[:, ::-1]), 180 - degrees
    logits = 3 * np.eye(len(LETTERS), dtype=np.float32)[LETTERS.index(row[0])]
    place, direction = Candidate(150, 150, 22, 0.9), math.radians(degrees + 5)
    return speller.checked(
        LetterDetection(place, logits, mirrored, False, starts_row, direction), pixels
    )


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 215])
def test_a_code_stands_initials_are_doubted_and_a_word_goes(speller, degrees, mirrored):
    assert not checked(speller, "R47", degrees, mirrored).may_be_initial
    assert checked(speller, "RKS", degrees, mirrored).may_be_initial
    assert checked(speller, "RADIUS", degrees, mirrored).passed_over


def test_a_word_that_the_reader_only_suspects_is_doubted(speller):
    assert checked(speller, "LAT", starts_row=0.3).may_be_initial


@pytest.mark.parametrize(
    "row", ["L:2048", "L=142", "L2.1 S400", "R24-01234", "L01/02/24", "R123456", "RT/LT"]
)
def test_a_figure_or_a_forms_choice_is_no_marker(speller, row):
    assert meaning_of(spelt(row)) is Meaning.OTHER
    assert checked(speller, row).passed_over


@pytest.mark.parametrize("row", ["LT/PA", "R-AP", "L-12", "Rt.", "LEFT KNEE"])
def test_what_follows_a_sides_word_leaves_it_a_marker(speller, row):
    assert not checked(speller, row, starts_row=0.3).may_be_initial


@pytest.mark.parametrize(
    ("meaning", "rows"),
    [
        (Meaning.SIDE, "L RT LEFT RIGHT RIG LINKS R47 LC12 R7 LT104 L36P RIGHT22 RECH…"),
        (Meaning.SIDE, "L-12 R-JB L-LAT RT. LEFT-D… LT-AP R- RPO7"),
        (Meaning.SIDE_OR_INITIALS, "LJB RAB RKSM RTJB L5 R1234 LEFI LEFTJK LAB12 RM12 LI RE"),
        (Meaning.SIDE_OR_INITIALS, "R. L.SMIT… L:AP LJB-2 L-5"),
        (Meaning.OTHER, "LP LEE LAT LEG RPO RIBS LUNG LATERAL RIGHTS R123456 RAO45 LAT2 LIU45F"),
        (Meaning.OTHER, "R123… RAD… R24-0… L4-5 L2.1 L: L:40 L.M. R-L RT-LT L-SPI… L-S R-O L0"),
    ],
)
def test_what_a_row_means(meaning, rows):
    assert {row: meaning_of(row) for row in rows.split()} == dict.fromkeys(rows.split(), meaning)

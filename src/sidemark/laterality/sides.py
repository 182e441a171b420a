"""Defines the sides, the letters that name them on markers, and what a text may say of one."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NoReturn

from sidemark.errors import SettingError


class Side(StrEnum):
    LEFT = "L"
    RIGHT = "R"
    BOTH = "both"

    @property
    def other(self) -> "Side":
        return {Side.LEFT: Side.RIGHT, Side.RIGHT: Side.LEFT}.get(self, self)


class Saying(StrEnum):
    LEFT = "L"
    RIGHT = "R"
    BOTH = "both"
    DOUBT = "doubt"
    """It speaks of a marker, a mistake or another side."""
    UNCLEAR = "unclear"
    """It cannot be read, so it may say anything."""
    UNREAD = "unread"
    """The file was examined by an earlier release, which did not look."""


@dataclass(frozen=True)
class Remark:
    """Holds what the loose reading found in a text. The text may hold a name, so it is not kept."""

    field: str  # where the text is, such as "Image Comments"
    says: Saying
    about: str = ""  # the SOP Instance UID of the image that a presentation state draws it on


class Choice(StrEnum):
    """Lists a setting's values, and refuses any other with a message that names them."""

    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        setting = re.sub(r"\B(?=[A-Z])", " ", cls.__name__).lower()
        raise SettingError(f"the {setting} '{value}' is none of {', '.join(cls)}")


class Alphabet(Choice):
    L_R = "L/R"
    D_I = "D/I"
    D_E = "D/E"
    D_G = "D/G"
    D_S = "D/S"
    DX_SIN = "DX/SIN"

    def side_of(self, letters: str) -> Side | None:
        """Gives the side that a marker's letters name here. Another alphabet's name none."""
        left, right = _LEFT_AND_RIGHT[self]
        return Side.LEFT if letters in left else Side.RIGHT if letters in right else None


_LEFT_AND_RIGHT = {
    Alphabet.L_R: ({"L"}, {"R"}),
    Alphabet.D_I: ({"I"}, {"D"}),
    Alphabet.D_E: ({"E"}, {"D"}),
    Alphabet.D_G: ({"G"}, {"D"}),
    # Italian sites write D and S, or DX with SX or SIN, and SX is read as S.
    Alphabet.D_S: ({"S", "SIN"}, {"D", "DX"}),
    Alphabet.DX_SIN: ({"SIN"}, {"DX"}),
}


def combine(sides: Iterable[Side]) -> Side | None:
    """Gives one side if all agree, `BOTH` if they differ, and None if there are none."""
    distinct = set(sides)
    return Side.BOTH if len(distinct) > 1 else next(iter(distinct), None)

"""The letters that a site puts on its markers."""

from enum import StrEnum
from typing import NoReturn

from sidemark.errors import SettingError
from sidemark.laterality.sides import Side


class Alphabet(StrEnum):
    L_R = "L/R"
    D_I = "D/I"
    D_E = "D/E"
    D_G = "D/G"
    D_S = "D/S"
    DX_SIN = "DX/SIN"

    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        raise SettingError(f"the alphabet '{value}' is none of {', '.join(cls)}")

    def side_of(self, letters: str) -> Side | None:
        """The side that a marker's letters name here. Another alphabet's letters name none."""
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

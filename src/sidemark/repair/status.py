"""The words for what became of an image."""

from enum import StrEnum


class Result(StrEnum):
    PLANNED = "planned"
    FIXED = "fixed"
    RESTORED = "restored"
    LEFT_ALONE = "left_alone"
    FAILED = "failed"


class Undo(StrEnum):
    """How far a change can be taken back."""

    EXACT = "exact"
    EQUIVALENT = "equivalent"
    """The same attributes and pixels, in bytes that the archive chose."""
    IMPOSSIBLE = "impossible"

    @classmethod
    def over(cls, url: str) -> "Undo":
        """For an object that is overwritten in this archive."""
        return cls.EQUIVALENT if url.startswith("dicom:") else cls.EXACT

"""The words for where an image stands, and for what became of it."""

from enum import StrEnum


class Status(StrEnum):
    AUTOMATIC = "automatic"
    PENDING = "pending"
    """It waits for a person."""
    APPROVED = "approved"
    REJECTED = "rejected"
    RECORDED = "recorded"
    """The header holds the side that a person approved."""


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

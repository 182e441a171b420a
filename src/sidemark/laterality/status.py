"""The words for where an image stands, between its finding and what people have decided."""

from enum import StrEnum

from sidemark.laterality.findings import Verdict


class Status(StrEnum):
    AUTOMATIC = "automatic"
    PENDING = "pending"
    """It waits for a person."""
    APPROVED = "approved"
    REJECTED = "rejected"
    RECORDED = "recorded"
    """The header holds the side that a person approved."""

    @classmethod
    def undecided(cls, verdict: str, automatic: bool) -> "Status | None":
        """That of a finding in a study on which nobody has decided."""
        if automatic:
            return cls.AUTOMATIC
        return cls.PENDING if verdict in (Verdict.CONFLICT, Verdict.MISSING) else None

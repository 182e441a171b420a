"""Says how to reach an archive, and which of its studies to take. It loads no library."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path

from sidemark.archives.addresses import checked_ae_title
from sidemark.archives.credentials import Credentials
from sidemark.common.text import period
from sidemark.errors import SettingError

DEFAULT_AE_TITLE = "SIDEMARK"
DEFAULT_CONNECTIONS, MOST_CONNECTIONS = 4, 16
DEFAULT_RETRIES = 5
DEFAULT_TIMEOUT = 120


@dataclass(frozen=True)
class Hours:
    """Covers a part of each day by this machine's clock. It may run past midnight."""

    start: time
    end: time

    @classmethod
    def parse(cls, text: str) -> "Hours":
        clock = r"\s*([01]?\d|2[0-4])(?::([0-5]\d))?\s*"
        if found := re.fullmatch(f"{clock}-{clock}", text):
            start, end = (time(int(found[n]) % 24, int(found[n + 1] or 0)) for n in (1, 3))
            if start != end:
                return cls(start, end)
        raise SettingError("hours are two different times of day, such as 22:00-06:00")

    def wait(self, now: datetime) -> timedelta:
        """Give the time until the hours next begin, which is zero within them."""
        start, end = datetime.combine(now, self.start), datetime.combine(now, self.end)
        since_start = (now - start) % timedelta(1)
        length = (end - start) % timedelta(1)
        return timedelta() if since_start < length else timedelta(1) - since_start


@dataclass(frozen=True)
class ArchiveSettings:
    credentials: Credentials | None = None
    ca_file: str | Path | None = None
    """It replaces the public certificate authorities."""
    plain_http: bool = False
    """It lets credentials go to another machine without TLS."""
    ae_title: str = DEFAULT_AE_TITLE
    """It is Sidemark's own, and not the archive's."""
    move_port: int | None = None
    """Retrieve by C-MOVE, receiving on this port, and not by C-GET."""
    rate: float | None = None
    """It limits the requests in a second."""
    hours: Hours | None = None
    retries: int = DEFAULT_RETRIES
    timeout: float = DEFAULT_TIMEOUT
    """The archive may be silent for this many seconds."""
    connections: int = DEFAULT_CONNECTIONS
    """It limits the requests at one time. Fewer are made while the archive is slow or busy."""

    def __post_init__(self) -> None:
        checked_ae_title(self.ae_title)
        if self.rate is not None and not self.rate >= 0.001:
            raise SettingError("rate must be at least 0.001 requests a second")
        if self.move_port is not None and not 0 < self.move_port < 65536:
            raise SettingError("move_port must be from 1 to 65535")
        if not 0 <= self.retries <= 1000:
            raise SettingError("retries must be from 0 to 1,000")
        if not 1 <= self.connections <= MOST_CONNECTIONS:
            raise SettingError(f"connections must be from 1 to {MOST_CONNECTIONS}")
        if not 0 < self.timeout <= 86400:
            raise SettingError("timeout must be above 0 seconds, and at most a day")


@dataclass(frozen=True)
class StudySelection:
    """Chooses studies. A chosen study is always taken whole."""

    since: date = date.min
    until: date = date.max
    modalities: frozenset[str] = frozenset()
    """A study needs one of them. Empty means any."""
    lacking_side: bool = False
    """A study that is new to the database needs an image that may be a limb and records no side."""

    @classmethod
    def of(
        cls, since: date | str | None, until: date | str | None, modalities: str | Iterable[str]
    ) -> "StudySelection":
        first, last = period(since, until)
        listed = modalities if isinstance(modalities, str) else ",".join(modalities)
        codes = listed.upper().replace(",", " ").split()
        if not all(re.fullmatch(r"[A-Z0-9_]{2,16}", code) for code in codes):
            raise SettingError("modalities are DICOM's codes, such as CR,DX")
        return cls(first, last, frozenset(codes))

    def admits_modalities(self, listed: Mapping[str, str]) -> bool:
        """Say whether a listed study has one of the modalities, or does not say which it has."""
        named = listed.get("ModalitiesInStudy", "").upper()
        return not (self.modalities and named and self.modalities.isdisjoint(named.split("\\")))

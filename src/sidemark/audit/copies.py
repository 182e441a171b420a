"""An object retrieved from an archive to its evidence. This runs in a worker."""

from dataclasses import dataclass, field

from sidemark.archives.contents import Instance
from sidemark.archives.copies import temporary_copy
from sidemark.audit.examine import examine, header_alone
from sidemark.audit.settings import ReaderSettings
from sidemark.laterality.evidence import Examination
from sidemark.laterality.header import HeaderFacts


@dataclass(frozen=True)
class Copy:
    file_id: int
    instance: Instance
    digest: str
    content: bytes = field(repr=False)


def examine_copy(reader: ReaderSettings, copy: Copy) -> Examination:
    with temporary_copy(copy.content) as path:
        return examine(reader, (copy.file_id, path))


def header_of_copy(copy: Copy) -> HeaderFacts:
    with temporary_copy(copy.content) as path:
        return header_alone(path)

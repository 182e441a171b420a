"""Replacing files so that each is at all times wholly old or wholly new."""

import fcntl
import hashlib
import os
import shutil
import signal
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sidemark.dicom.patches import Patch
from sidemark.errors import EditError


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_draft(
    draft: Path, source: Path, patch: Patch, digest: str, *, copy: bool, mtime_ns: int | None = None
) -> None:
    """The patched source with its permissions, on disk, and read back to match `digest`."""
    with source.open("rb") as original, open(draft, "xb", opener=private) as file:
        file.writelines(patch.apply(original))
        file.flush()
        old, new = os.fstat(original.fileno()), os.fstat(file.fileno())
        same_owner = (old.st_uid, old.st_gid) == (new.st_uid, new.st_gid)
        if not (same_owner or copy):
            try:
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
            except PermissionError:
                raise EditError("its owner and group cannot be kept: run as its owner") from None
        # Under another owner or group, the same permissions would let other people in.
        if same_owner or not copy:
            shutil.copystat(source, draft)  # with extended attributes, and so access lists
        os.utime(draft, ns=(old.st_atime_ns, mtime_ns or new.st_mtime_ns))
        os.fsync(file.fileno())
    if digest_of(draft) != digest:
        raise EditError("what was read back is not what should have been written")


def private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def make_folders(folder: Path) -> None:
    """Owner-only at every level, since their names can be patients'."""
    for each in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
        each.mkdir(mode=0o700, exist_ok=True)
        descriptor = os.open(each.parent, os.O_RDONLY | os.O_DIRECTORY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def holding(folders: Iterable[Path]) -> Iterator[None]:
    """Keeps other runs, whatever their database, out of these folders; then syncs them."""
    with ExitStack() as stack:
        descriptors = []
        for folder in sorted({os.path.realpath(folder) for folder in folders}):
            descriptors.append(descriptor := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        # Ctrl-C and a shutdown can wait for the renames of one series.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield
        for descriptor in descriptors:
            os.fsync(descriptor)

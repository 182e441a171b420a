"""A retrieved object as a file, for code that takes a path."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sidemark.errors import OutputError


@contextmanager
def temporary_copy(content: bytes) -> Iterator[Path]:
    """Owner-only and in no folder, so that not even a kill leaves it behind.

    The path holds only in this process.
    """
    with ExitStack() as stack:
        try:
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            with Path(f"/dev/fd/{file.fileno()}").open("r+b") as stream:
                stream.write(content)
            file.seek(0)
        except OSError as error:
            raise OutputError(
                f"cannot keep a temporary copy in {tempfile.gettempdir()}: {error.strerror}"
            ) from None
        yield Path(f"/dev/fd/{file.fileno()}")

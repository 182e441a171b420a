"""What keeps bad input from leaking an identity or exhausting memory."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from sidemark.errors import UnreadableError

MAX_SIDE = 20_000
MAX_PIXELS = 80_000_000
"""Room for a stitched whole-leg image of 5,000 by 16,000 pixels."""

_QUOTING_MODULES = re.compile(r"(pydicom|PIL)(\.|$)")


def check_size(rows: int, columns: int) -> None:
    if min(rows, columns) < 1 or max(rows, columns) > MAX_SIDE or rows * columns > MAX_PIXELS:
        raise UnreadableError(
            f"the declared size of {columns} by {rows} pixels is not that of a radiograph"
        )


def silence_libraries() -> None:
    """pydicom quotes header values in its warnings and its log, and Pillow quotes tags.

    It parses a value on first use, in any thread, so this cannot be undone after a block.
    """
    # Setting a filter again removes it for a moment, during which another thread could warn.
    if not any(module == _QUOTING_MODULES for *_, module, _ in warnings.filters[:1]):
        warnings.filterwarnings("ignore", module=_QUOTING_MODULES.pattern)
    logging.getLogger("pydicom").propagate = False


@contextmanager
def failing_as(cause: str) -> Iterator[None]:
    """Report any failure as `cause`, without the library's message, which may quote a value."""
    silence_libraries()
    try:
        yield
    except UnreadableError:
        raise
    except OSError as error:
        # Parsers raise OSError for damaged content too, but only the system sets a number.
        reason = f"the file cannot be read ({error.strerror})" if error.errno else cause
        raise UnreadableError(reason) from None
    except Exception:
        raise UnreadableError(cause) from None

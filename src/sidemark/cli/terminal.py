"""Writing to the terminal. Names and header values are shown as text, never obeyed."""

import json
import sys
from collections.abc import Mapping

from sidemark.audit.text import printable


def print_json(fields: Mapping[str, object]) -> None:
    print(json.dumps(fields))


def say(line: str, *, aside: bool = False) -> None:
    """An aside goes to standard error, to leave standard output to the JSON."""
    print(printable(line), file=sys.stderr if aside else sys.stdout)


def complain(message: str) -> None:
    say(f"sidemark: {message}", aside=True)

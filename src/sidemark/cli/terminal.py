"""Writing to the terminal. Names and header values are shown as text, never obeyed."""

import json
import sys
from collections.abc import Mapping

from sidemark.audit.text import printable


def print_json(fields: Mapping[str, object]) -> None:
    print(json.dumps(fields))


def complain(message: str) -> None:
    print(f"sidemark: {printable(message)}", file=sys.stderr)

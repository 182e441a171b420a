"""Commands that the output suggests as the next step."""

import shlex

from sidemark.cli.options import DATABASE
from sidemark.store.address import db_option


def command(db: str, name: str, *options: object, subject: str | None = None) -> str:
    """As it can be pasted into a shell, even if the `subject` looks like an option."""
    words = [*map(str, options), *(db_option(db) if db != DATABASE else [])]
    if subject is not None:
        words = [*words, "--", subject] if subject.startswith("-") else [subject, *words]
    return shlex.join(["sidemark", *name.split(), *words])

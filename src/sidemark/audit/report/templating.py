"""How pages are filled in, so that a header's text stays text in each."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from sidemark.audit.text import printable


def templates_of(*packages: str) -> Environment:
    """A template is taken from the first package that has it."""
    return Environment(
        loader=ChoiceLoader(list(map(PackageLoader, packages))),
        autoescape=True,
        auto_reload=False,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _as_text(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value

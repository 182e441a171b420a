"""Parses the command line, calls one job, and presents its result.

A job is imported only when it runs, so that --help loads no heavy library.
"""

import atexit
import gc
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from sidemark.cli import accounts, audit, dataset, deid, fix, learn, model, purge, review, serve
from sidemark.cli.terminal import complain
from sidemark.errors import SettingError, SidemarkError

SECTIONS = {
    "Commands for the hospital": (
        "demo", "audit", "learn", "self-test", "export", "review", "committee", "stations",
        "profile", "fix", "undo", "serve", "accounts", "read", "forget", "purge",
    ),
    "Commands for research": ("deid", "release", "dataset", "train", "evaluate"),
}  # fmt: skip


class _Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Lists the commands by section, which Typer itself does only by loading Rich."""
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(n, self.commands[n].get_short_help_str(100)) for n in names])

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except SidemarkError as error:
            complain(str(error))
            raise typer.Exit(2 if isinstance(error, SettingError) else 1) from None


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can show variables, and so patient data
    rich_markup_mode=None,
)
for command in (
    serve.demo,
    audit.audit,
    audit.export,
    learn.learn,
    learn.self_test,
    learn.committee,
    fix.fix,
    fix.undo,
    serve.serve,
    audit.forget,
    purge.purge,
    model.read,
    deid.deid,
    model.train,
    model.evaluate,
):
    app.command()(command)
app.add_typer(deid.release, name="release")
app.add_typer(dataset.app, name="dataset")
app.add_typer(review.app, name="review")
app.add_typer(audit.stations, name="stations")
app.add_typer(learn.profile, name="profile")
app.add_typer(accounts.app, name="accounts")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sidemark {version('sidemark')}")
        raise typer.Exit


@app.callback()
def _sidemark(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Read the side marker on radiographs, and audit and repair laterality in DICOM archives."""


def main() -> None:
    atexit.register(gc.freeze)  # tidying the libraries' objects would take a fifth of a short run
    try:
        app(prog_name="sidemark")
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        raise SystemExit(1) from None

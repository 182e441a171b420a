"""Defines `sidemark learn`, `self-test`, `committee` and `profile`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sidemark
from sidemark.cli import options
from sidemark.cli.audit import StationName
from sidemark.cli.options import command, option, with_groups
from sidemark.cli.terminal import print_json, say, showing_progress
from sidemark.common.text import counted
from sidemark.laterality.site import ProposedRule, SiteRule

if TYPE_CHECKING:
    from sidemark.learning.job import LearnResult
    from sidemark.learning.profiles import SiteProfile

profile = typer.Typer(
    no_args_is_help=True, help="See what was learnt, take it back, or turn on a site rule."
)
Rule = Annotated[
    SiteRule, typer.Argument(metavar="RULE", help=" or ".join(SiteRule) + ".", case_sensitive=False)
]


@with_groups
def learn(
    *,
    url: options.Url = None,
    db: options.Database = options.DATABASE,
    report: Annotated[
        Path | None, option("--report FILE.html", "Its page.  [default: beside the database]")
    ] = None,
    json: options.JsonObject = False,
    connection: options.ConnectionOptions,
) -> None:
    """Learn this site's markers, views and codes from its own headers.

    It works from what the audit stored and from reviewers' decisions, and adopts only what proves
    better on studies that it held out. Later audits and `serve` use that. It needs URL only to
    fetch the crops for its page from an archive that asks for credentials.
    """
    options.require_url(url)
    settings = connection.settings_for(url)
    with showing_progress(resumable=False) as progress:
        result = sidemark.learn(
            db, report=report, archive=url, settings=settings, progress=progress
        )
    if json:
        print_json(result.as_json())
    for line in _learnt(result, db):
        say(line, aside=json)


def self_test(db: options.Database = options.DATABASE, json: options.JsonObject = False) -> None:
    """Show what would have been written where a side is recorded.

    Every audit hides each study's recorded sides and judges it again. This counts the outcomes,
    with the decisions that people have made since.
    """
    from sidemark.audit.self_test import bound, caveats, group_name, self_test_lines

    test = sidemark.self_test(db)
    if json:
        print_json(test.as_json())
    lines = list(self_test_lines(test)) or ["No limb image records a side, so nothing is tested."]
    for dimension, groups in test.by.items() if not json else ():
        heading = f"By {dimension.replace('_', ' ')}"
        lines += [
            "",
            f"{heading:<24}{'Studies':>9}{'Undecided':>11}{'Wrong':>7}{'At most':>9}",
        ] * bool(groups)
        for name, group in groups.items():
            counts = f"{group.studies:>9,}{group.undecided:>11,}{group.wrong:>7,}"
            fails = "  fails" * ((dimension, name) in test.failed)
            lines.append(
                f"  {group_name(dimension, name):<22}{counts}{bound(group.bound):>9}{fails}"
            )
    notes = [line for line in caveats(test) if f"  {line}" not in lines]
    for line in (*lines, *[""] * bool(notes), *notes):
        say(line, aside=json)


def committee(
    file: Annotated[Path, typer.Argument(metavar="FILE.html", help="The page to write.")],
    db: options.Database = options.DATABASE,
) -> None:
    """Write one page for a safety committee, with no patient data.

    It says how many sides would be written and on what proof, why the rest wait, and how to undo.
    """
    sidemark.write_committee_page(file, db)
    say(f"Wrote {file.absolute()}.")


@profile.command()
def show(db: options.Database = options.DATABASE, json: options.JsonObject = False) -> None:
    """List the profile's versions, the rules that are on, and those proposed."""
    shown = sidemark.show_profile(db)
    if json:
        print_json(shown.as_json())
        return
    for each in shown.versions:
        by = each.person or "`sidemark learn`"
        say(f"Version {each.number}, {each.at:%Y-%m-%d %H:%M} UTC, by {by}: {each.change}")
    if not shown.versions:
        say("Sidemark is as shipped: nothing has been learnt or turned on.")
    for rule, station in shown.rules:
        say(f"Rule {rule} is on at {_label(station)}.")
    for line in _proposals(shown.proposed, db):
        say(line)


@profile.command()
def restore(
    version: Annotated[
        int,
        typer.Argument(metavar="VERSION", help="As `profile show` lists it, or 0 for none.", min=0),
    ],
    by: options.Person,
    db: options.Database = options.DATABASE,
) -> None:
    """Go back to an earlier version, with the rules that were on then.

    The stored images are judged again. Sides that were written stay, until `undo`.
    """
    _say_changed(sidemark.restore_profile(version, by=by, db=db))


@profile.command()
def turn_on(
    rule: Rule, station: StationName, by: options.Person, db: options.Database = options.DATABASE
) -> None:
    """Turn on a site rule at a station, and judge the stored images again."""
    _say_changed(sidemark.set_rule(rule, station, on=True, by=by, db=db))


@profile.command()
def turn_off(
    rule: Rule, station: StationName, by: options.Person, db: options.Database = options.DATABASE
) -> None:
    """Turn off a site rule at a station, and judge the stored images again."""
    _say_changed(sidemark.set_rule(rule, station, on=False, by=by, db=db))


def _learnt(result: "LearnResult", db: str) -> Iterator[str]:
    if result.shortage:
        yield f"Too little to learn from: {result.shortage}"
    else:
        yield f"Learnt from {counted(result.studies, 'study', 'studies')} with a known side."
        for each in result.lessons:
            yield f"  {each.subject}: {'adopted' if each.adopted else 'as shipped'}. {each.outcome}"
        before, after = result.before, result.after
        yield f"Their {after.images:,} images, with the side hidden".ljust(44) + "  Before   After"
        for label, then, now in (
            ("Marker read as the known side", before.read, after.read),
            ("Would get that side automatically", before.automatic, after.automatic),
            ("Would get the other side", before.disagreeing, after.disagreeing),
        ):
            yield f"  {label:<42}{then:>8,}{now:>8,}"
    for station in result.lifted:
        yield f"Station {station} is off hold: its images and headers show no fixed letter."
    if result.unread:
        yield (
            f"The audit kept nothing to learn from for {counted(result.unread, 'image')}. Audit "
            "again, with this release and the default method, and then learn again."
        )
    automatic = f"{result.automatic_after:,} of {counted(result.missing, 'missing side')}"
    if result.changed or result.lifted:
        yield f"Now {automatic} are automatic, against {result.automatic_before:,} before."
    elif not result.shortage:
        yield f"Nothing has changed: {automatic} are automatic."
    if result.changed:
        back = command(db, "profile restore", "--by", "YOUR NAME", subject=str(result.version - 1))
        yield f"Version {result.version} of the site's profile is in use. To take it back: {back}"
    yield from _proposals(result.proposed, db)
    if result.report:
        yield f"Next: see what it learnt in {result.report.absolute()}"


def _proposals(proposed: Iterable[ProposedRule], db: str) -> Iterator[str]:
    for each in proposed:
        station = _label(each.station)
        yield f"Proposed: the rule {each.rule} at {station}. {each.evidence}"
        turn_on = command(db, f"profile turn-on {each.rule}", "--by", "YOUR NAME", subject=station)
        yield f"  If you agree: {turn_on}"


def _label(station: str) -> str:
    from sidemark.store.stations import NO_NAME

    return station or NO_NAME


def _say_changed(shown: "SiteProfile") -> None:
    say(f"{shown.versions[-1].change} Version {shown.versions[-1].number} is now in use.")

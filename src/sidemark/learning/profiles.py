"""Lets a person see the site's profile, turn its rules on and off, and take a version back."""

from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import Connection

from sidemark.common.text import printable
from sidemark.errors import StoreError
from sidemark.findings.judging import judge_all
from sidemark.laterality.site import Profile, ProposedRule, SiteRule
from sidemark.learning.holds import put_back_holds
from sidemark.store import DEFAULT_DATABASE
from sidemark.store.database import open_database
from sidemark.store.profiles import (
    ProfileVersion,
    load_profile,
    load_proposed,
    profile_versions,
    save_profile,
)
from sidemark.store.stations import find_station


@dataclass(frozen=True)
class SiteProfile:
    versions: list[ProfileVersion]  # the last is in use
    rules: tuple[tuple[SiteRule, str], ...]  # that are on, each with its station
    proposed: list[ProposedRule]

    def as_json(self) -> dict[str, object]:
        return {
            "versions": [each.as_json() for each in self.versions],
            "rules": [{"rule": rule, "station": station} for rule, station in self.rules],
            "proposed": list(map(vars, self.proposed)),
        }


def show_profile(db: str | Path = DEFAULT_DATABASE) -> SiteProfile:
    """Give the profile's `versions`, the `rules` that are on, and those that are `proposed`."""
    with open_database(db) as connection:
        return _shown(connection)


def restore_profile(version: int, *, by: str, db: str | Path = DEFAULT_DATABASE) -> SiteProfile:
    """Go back to an earlier version of the profile, or with 0 to Sidemark as shipped.

    That is stored as a new version, and the images are judged again. Returns as `show_profile`.
    """
    with open_database(db, write=True) as connection:
        profile = load_profile(connection, version) if version else Profile()
        if profile is None:
            raise StoreError(f"the profile has no version {version}: see `sidemark profile show`")
        put_back_holds(connection)
        to = f"version {version}" if version else "Sidemark as shipped"
        return _change(connection, profile, f"Went back to {to}.", by)


def set_rule(
    rule: SiteRule | str, station: str, *, on: bool, by: str, db: str | Path = DEFAULT_DATABASE
) -> SiteProfile:
    """Turn a site rule on or off at a station, and judge the images again.

    Returns as `show_profile`.
    """
    rule, state = SiteRule(rule), "on" if on else "off"
    with open_database(db, write=True) as connection:
        found, profile = find_station(connection, station), load_profile(connection) or Profile()
        if ((rule, found.name) in profile.rules) == on:
            raise StoreError(f"{rule} is already {state} at '{found.label}'")
        rules = tuple(sorted({*profile.rules} ^ {(rule, found.name)}))
        change = f"Turned {rule} {state} at {found.label}."
        return _change(connection, replace(profile, rules=rules), change, by)


def _change(db: Connection, profile: Profile, change: str, person: str) -> SiteProfile:
    if not person.strip():
        raise StoreError("a change to the profile needs the name of the person who made it")
    save_profile(db, profile, printable(change), printable(person))
    judge_all(db)
    return _shown(db)


def _shown(db: Connection) -> SiteProfile:
    rules = (load_profile(db) or Profile()).rules
    proposed = [each for each in load_proposed(db) if (each.rule, each.station) not in rules]
    return SiteProfile(profile_versions(db), rules, proposed)

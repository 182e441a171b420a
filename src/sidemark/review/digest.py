"""Sends the last month's rates, once, to each destination that the settings name.

A message holds counts, stations and technologists' codes. Only the approvers' has names.
"""

import calendar
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from threading import Event, Thread
from urllib.parse import urlencode

from sqlalchemy import Connection

from sidemark.common.text import counted, percentage
from sidemark.errors import SidemarkError
from sidemark.review.feedback import (
    BLAMED,
    FAULT_NAMES,
    FEWEST_STUDIES,
    FIELD_NAMES,
    Group,
    interval_words,
    load_feedback,
)
from sidemark.service.alerts import AlertDestination, destination_key
from sidemark.service.notifications import Channel, Message, plain_name
from sidemark.service.settings import DigestSettings
from sidemark.service.status import Monitor
from sidemark.store.database import Database
from sidemark.store.filters import Filters
from sidemark.store.rates import Fault, Selection
from sidemark.store.scans import unfinished_audits
from sidemark.store.schema import Fact, read_fact, save_fact

_log = logging.getLogger("sidemark")
_POLL_SECONDS, _GRACE_SECONDS = 300, 10
_MOST_LISTED = 60


@dataclass
class _Recipient:
    key: str
    setting: str
    channel: Channel
    with_names: bool
    reached: tuple[str, frozenset[str]] = ("", frozenset())
    """Holds a month, and the addresses that took its digest while others did not."""


class DigestSender:
    def __init__(
        self, database: Database, settings: DigestSettings, base_url: str, monitor: Monitor
    ) -> None:
        self._database, self._day = database, settings.day
        self._base_url, self._monitor = base_url, monitor
        found = {}
        for name in ("approvers", "notify"):  # so that a URL in both gets no names
            for number, url in enumerate(getattr(settings, name), 1):
                key, setting = destination_key(url), f"digest.{name}[{number}]"
                channel = Channel(key, AlertDestination(url, setting))
                found[key] = _Recipient(key, setting, channel, with_names=name == "approvers")
        self._recipients = list(found.values())

    def send_due(self, today: date) -> None:
        """Sends the latest digest to whoever has not had it. A failure shows in health."""
        if today.day < self._day:
            today = _month_before(today)
        for recipient in self._recipients:
            with self._monitor.watching(f"the digest to {recipient.setting}"):
                self._send(recipient, _month_before(today))

    def _send(self, recipient: _Recipient, day: date) -> None:
        month = f"{day:%Y-%m}"
        with self._database.reading() as db:
            if _sent(db).get(recipient.key, "") >= month:
                return
            message = compose_digest(db, day, self._base_url, with_names=recipient.with_names)
        if message is None:
            return
        had_it = recipient.reached[1] if recipient.reached[0] == month else frozenset()
        if failure := recipient.channel.send(message, skipping=had_it):
            recipient.reached = (month, had_it | failure.reached)
            raise SidemarkError(failure.cause)
        with self._database.writing() as db:
            save_fact(db, Fact.DIGESTS, json.dumps(_sent(db) | {recipient.key: month}).encode())
        _log.info("Sent the digest of %s to %s", month, recipient.setting)


@contextmanager
def sending_digests(
    database: Database, settings: DigestSettings, base_url: str, monitor: Monitor
) -> Iterator[None]:
    """Sends each digest as it falls due, for the length of a block."""
    sender, stopping = DigestSender(database, settings, base_url, monitor), Event()

    def run() -> None:
        while not stopping.is_set():
            sender.send_due(date.today())
            stopping.wait(_POLL_SECONDS)

    thread = Thread(target=run, name="digest", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(_GRACE_SECONDS)


def compose_digest(db: Connection, day: date, base_url: str, *, with_names: bool) -> Message | None:
    """Words the rates of the month that ends on this day, or gives None if it has no images."""
    now, before = (
        load_feedback(db, Selection(Filters.of(last.replace(day=1), last)), with_names=with_names)
        for last in (day, _month_before(day))
    )
    if not (total := now.total).tally.checked:
        return None
    period = urlencode({"since": day.replace(day=1), "until": day})
    studies = counted(total.tally.studies, "study", "studies")
    lines = [f"Sidemark checked {counted(total.tally.checked, 'limb image')} in {studies}."]
    if list(unfinished_audits(db, None)):
        lines.append("An audit is unfinished, so there may be more.")
    for fault in BLAMED:
        line = f"{FAULT_NAMES[fault]}: {total.tally[fault]:,}, or {_share(total, fault)}."
        if earlier := before.total.tally.checked:
            line += f" The month before: {percentage(before.total.tally[fault], earlier)}."
        lines += [line, f"{base_url}/dashboard/images?{period}&fault={FIELD_NAMES[fault]}"]
    for kind in ("station", "technologist"):
        if groups := [each for each in now.by[kind] if each.key]:
            lines += ["", f"By {kind}:", *(_line(kind, each) for each in groups[:_MOST_LISTED])]
            lines += [f"And {len(groups) - _MOST_LISTED:,} more."] * (len(groups) > _MOST_LISTED)
    lines += [
        "",
        f"Ranges are 95% intervals. A row of under {FEWEST_STUDIES} studies gives only counts.",
        f"{base_url}/dashboard?{period}",
    ]
    title = f"Side markers in {calendar.month_name[day.month]} {day.year}"
    return Message(title, "\n".join(lines), ())


def _line(kind: str, group: Group) -> str:
    who = plain_name(group.key) if kind == "station" else f"Technologist {group.key}"
    if group.name:
        who = f"{plain_name(group.name)} ({group.key})"
    figures = (
        f"{FAULT_NAMES[fault].lower()} "
        + (f"{group.tally[fault]:,}" if group.too_few else _share(group, fault))
        + ", above the rest" * (fault in group.stands_out)
        for fault in BLAMED
    )
    return f"{who}, {counted(group.tally.checked, 'image')}: {'; '.join(figures)}."


def _share(group: Group, fault: Fault) -> str:
    share = percentage(group.tally[fault], group.tally.checked)
    return f"{share} ({interval_words(*group.interval(fault))})"


def _sent(db: Connection) -> dict[str, str]:
    sent: dict[str, str] = json.loads(read_fact(db, Fact.DIGESTS) or "{}")
    return sent


def _month_before(day: date) -> date:
    """Gives the last day of the month before."""
    return day.replace(day=1) - timedelta(days=1)

"""Counts the missing sides by the route that makes them automatic, or the obstacle in their way."""

from collections import Counter
from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from sidemark.laterality.findings import Obstacle, Route, Status, Verdict
from sidemark.laterality.witnesses import UNPAIRED
from sidemark.store.schema import files, findings

_CHECKED = findings.c.verdict.not_in([Verdict.NOT_APPLICABLE, Verdict.UNREADABLE])


@dataclass(frozen=True)
class Repairable:
    """Counts the limb images that record no side, as they stand after people's decisions."""

    automatic: Counter[Route]
    approved: int
    waiting: Counter[Obstacle]
    rejected: int

    @property
    def images(self) -> int:
        return self.automatic.total() + self.approved + self.waiting.total() + self.rejected


def count_repairable(db: Connection) -> Repairable:
    keys = (*findings.c["verdict", "automatic", "route", "obstacle", "status"],)
    sampled = findings.c.failed_sample.is_not(None)
    lacking = func.coalesce(findings.c.recorded, UNPAIRED) == UNPAIRED
    query = select(func.count(), sampled, *keys).where(_CHECKED, lacking).group_by(sampled, *keys)
    routes, obstacles, decided = Counter[Route](), Counter[Obstacle](), Counter[str]()
    for count, failed_sample, verdict, automatic, route, obstacle, status in db.execute(query):
        if status in (Status.APPROVED, Status.REJECTED):
            decided[status] += count
        elif automatic and not status:
            routes[Route(route or Route.SURE_MARKER)] += count
        elif failed_sample:
            obstacles[Obstacle.FAILED_SAMPLE] += count
        elif obstacle:
            obstacles[Obstacle(obstacle)] += count
        elif verdict == Verdict.MISSING:
            obstacles[Obstacle.DECISION if automatic else Obstacle.OUTDATED] += count
        else:
            obstacles[Obstacle.CONFLICT if verdict == Verdict.CONFLICT else Obstacle.NO_MARKER] += (
                count
            )
    return Repairable(routes, decided[Status.APPROVED], obstacles, decided[Status.REJECTED])


def held_back_at(db: Connection, obstacle: Obstacle, fewest: int) -> dict[str, int]:
    """Counts the images that an obstacle holds back at each station that has so many."""
    query = select(findings.c.station, func.count()).where(findings.c.obstacle == obstacle)
    query = query.group_by(findings.c.station).having(func.count() >= fewest)
    return dict(db.execute(query.order_by(findings.c.station)).all())


def unpaired_at(db: Connection, station: str) -> tuple[int, int]:
    """Counts a station's limb images that record "unpaired", and all of them."""
    counts = select(func.count().filter(findings.c.recorded == UNPAIRED), func.count())
    unpaired, limbs = db.execute(counts.where(findings.c.station == station, _CHECKED)).one()
    return unpaired, limbs


def readers_used(db: Connection) -> list[str]:
    """Gives each version, model, alphabet and method with which audited images were read."""
    used = select(files.c.examined_with).where(files.c.reading.is_not(None)).distinct()
    return sorted(filter(None, db.scalars(used)))

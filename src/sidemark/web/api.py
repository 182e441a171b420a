"""Serves the JSON API, the health check and Prometheus's metrics.

Each route's docstring is its description in the schema.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Annotated, Self

from fastapi import APIRouter, Body, Depends, Query, Response
from fastapi.responses import JSONResponse, PlainTextResponse, StreamingResponse
from fastapi.security import HTTPBearer
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import BaseModel, Field

from sidemark.audit.read import ImageReading
from sidemark.common.text import printable
from sidemark.laterality.sides import Side
from sidemark.review import cases as study
from sidemark.review.alerts import settle_alert
from sidemark.review.cases import DecisionRequest, UndoRequest, decide_as_seen, undo_as_seen
from sidemark.review.feedback import FIELD_NAMES, Group, load_feedback, rates_csv, stream_images_csv
from sidemark.review.labels import stream_labels
from sidemark.review.previews import picture_version
from sidemark.review.story import state_in_pacs, story_of
from sidemark.review.whole_study import taken_along
from sidemark.review.worklist import (
    MOST_COUNTED,
    Queue,
    WorklistCursor,
    WorklistEntry,
    count_waiting,
    stream_queue,
)
from sidemark.service.status import ServiceStatus
from sidemark.store.accounts import AccessEvent
from sidemark.store.alerts import Alert, Closure, count_open_alerts, count_undelivered, list_alerts
from sidemark.store.decisions import PastDecision, PastRepair, past_decisions, past_repairs
from sidemark.store.filters import Filters
from sidemark.web.context import (
    Anyone,
    Approver,
    Before,
    QueryFault,
    QueryFilters,
    QuerySelection,
    Site,
    TheSite,
)
from sidemark.web.uploads import Upload

# The guard checks the token. This only names it in the schema.
router = APIRouter(prefix="/api", dependencies=[Depends(HTTPBearer(auto_error=False))])
Limit = Annotated[int, Query(ge=1, le=1000)]
_FILE = {"requestBody": {"required": True, "content": {"application/octet-stream": {}}}}
monitoring = APIRouter()
"""Its answers name no patient and no station."""
_GAUGES = {
    "healthy": "1 unless something needs a person",
    "receiving": "0 while objects are refused for lack of room",
    "free_bytes": "Room left for received files",
    "to_judge": "Objects waiting to be judged",
    "to_forward": "Objects waiting to be forwarded",
    "refused_by_archive": "Of those, the ones that the archive has refused",
    "oldest_to_forward_seconds": "How long the oldest of them has waited",
    "to_write": "Approvals and undos that have yet to reach the PACS",
    "failed_to_write": "Of those, the ones that have failed",
}
_COUNTERS = {
    "received": "Objects acknowledged",
    "refused": "Objects not acknowledged",
    "forwarded": "Objects that the archive took",
    "filled": "Images forwarded with a side filled in",
    "written": "Images whose approved side was written to the PACS",
    "orders": "HL7 messages acknowledged",
    "refused_orders": "HL7 messages refused",
    "expired": "Received files removed for their age, or to make room",
}


class Rate(BaseModel):
    """Counts the limb images checked, and those that were made with each fault.

    `unmarked` counts those with no marker, whatever their verdict.
    """

    checked: int
    studies: int
    conflicting: int
    missing: int
    unmarked: int
    mirrored: int
    intervals: dict[str, tuple[float, float]] = Field(description="Of each fault's share, at 95%")
    stands_out: list[str] = Field(description="The faults that it has more often than the rest")
    name: str | None = Field(description="A technologist's. It is null unless an approver asks")

    @classmethod
    def of(cls, group: Group) -> Self:
        return cls(
            checked=group.tally.checked,
            studies=group.tally.studies,
            intervals={name: group.interval(fault) for fault, name in FIELD_NAMES.items()},
            stands_out=[FIELD_NAMES[fault] for fault in group.stands_out],
            name=group.name,
            **{name: group.tally[fault] for fault, name in FIELD_NAMES.items()},
        )


class ShownRates(BaseModel):
    total: Rate
    by_technologist: dict[str, Rate]
    by_station: dict[str, Rate]
    by_body_part: dict[str, Rate]
    by_month: dict[str, Rate]


@router.get("/cases")
def cases(
    site: TheSite,
    visitor: Anyone,
    filters: QueryFilters,
    queue: Queue = Queue.REVIEW,
    after: str = "",
    limit: Limit = 100,
) -> dict[str, object]:
    """List a page of the worklist. Give `next` as `after` for the next one, until it is null."""
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_WORKLIST)
    place = WorklistCursor.parse(after) if after else None
    with site.database.reading() as db:
        entries = list(islice(stream_queue(db, queue, filters, place), limit + 1))
    following = str(entries[limit - 1].place) if entries[limit:] else None
    return {"cases": list(map(_summary, entries[:limit])), "next": following}


@router.get("/cases/{case_id}")
def case(site: TheSite, visitor: Anyone, case_id: int) -> dict[str, object]:
    """Show one image: its witnesses, its status, and the `seen` that a decision must quote."""
    with site.database.reading() as db:
        opened = study.open_study(db, case_id)
        image, it = opened.current, opened.current.case
        pacs, story = state_in_pacs(db, image), story_of(db, it)
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_CASE, it)
    reading = it.evidence.reading and ImageReading("", it.evidence.reading).as_json()
    return image.as_json() | {
        "id": it.id,
        "path": printable(it.path),
        "described": it.evidence.described,
        "reading": reading and _without_path(reading),
        "picture": f"/cases/{it.id}/whole/{picture_version(it)}.jpg",
        "study": [each.case.id for each in opened.images],
        "to_confirm": {side: why for side in Side if (why := study.to_confirm(it, side))},
        "taken_along": {
            side: [each.case.id for each in taken_along(image, opened.images, side)]
            for side in Side
        },
        "seen": opened.seen,
        "study_seen": opened.study_seen,
        "pacs": pacs,
        "story": story,
    }


@router.post("/cases/{case_id}/decision")
def decide(
    site: TheSite, visitor: Approver, case_id: int, ruling: DecisionRequest
) -> dict[str, object]:
    """Decide an image or its study, and give the case as it then stands. A 409 saves nothing."""
    decide_as_seen(site.database, site.previews, case_id, ruling, visitor.name)
    return case(site, visitor, case_id)


@router.post("/cases/{case_id}/undo")
def undo(site: TheSite, visitor: Approver, case_id: int, asked: UndoRequest) -> dict[str, object]:
    """Have the side that Sidemark wrote undone in the PACS, and give the case as it then stands."""
    undo_as_seen(site.database, case_id, asked, visitor.name)
    return case(site, visitor, case_id)


@router.get("/alerts")
def alerts(
    site: TheSite, visitor: Anyone, closed: bool = False, before: Before = None, limit: Limit = 100
) -> list[Alert]:
    """List the open alerts, newest first; with `closed`, the closed ones too."""
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_ALERTS)
    with site.database.reading() as db:
        return list_alerts(db, open_only=not closed, before=before, limit=limit)


@router.post("/alerts/{alert_id}/close")
def close(
    site: TheSite,
    visitor: Approver,
    alert_id: int,
    closure: Annotated[Closure, Body()],
    replacing: Annotated[Closure | None, Body()] = None,
) -> Alert:
    """Close an alert. To correct a colleague's answer, name that as `replacing`."""
    return settle_alert(site.database, alert_id, closure, visitor.name, replacing)


@router.get("/decisions")
def decisions(
    site: TheSite, visitor: Anyone, before: Before = None, limit: Limit = 100
) -> list[PastDecision]:
    """List the decisions, newest first."""
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_HISTORY)
    with site.database.reading() as db:
        return past_decisions(db, before, limit)


@router.get("/repairs")
def repairs(
    site: TheSite, visitor: Anyone, before: Before = None, limit: Limit = 100
) -> list[PastRepair]:
    """List what `fix` and the service wrote, newest first."""
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_HISTORY)
    with site.database.reading() as db:
        return past_repairs(db, before, limit)


@router.get("/rates")
def rates(site: TheSite, visitor: Anyone, chosen: QuerySelection) -> ShownRates:
    """Give the dashboard's counts."""
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_DASHBOARD)
    with site.database.reading() as db:
        found = load_feedback(db, chosen, with_names=visitor.approves)
    by = {f"by_{kind}": {g.key: Rate.of(g) for g in groups} for kind, groups in found.by.items()}
    return ShownRates(total=Rate.of(found.total), **by)


@router.get("/rates.csv", response_class=StreamingResponse)
def rates_table(site: TheSite, visitor: Anyone, chosen: QuerySelection) -> StreamingResponse:
    """Export every figure of the dashboard, with its interval."""
    site.authenticator.log(visitor, AccessEvent.EXPORTED_RATES)
    with site.database.reading() as db:
        found = load_feedback(db, chosen, with_names=visitor.approves)
    return _download("rates.csv", [rates_csv(found)])


@router.get("/rates/images.csv", response_class=StreamingResponse)
def images_table(
    site: TheSite, visitor: Anyone, chosen: QuerySelection, fault: QueryFault
) -> StreamingResponse:
    """Export the images that one figure of the dashboard counts."""
    site.authenticator.log(visitor, AccessEvent.EXPORTED_RATES)
    rows = stream_images_csv(site.database, chosen, fault, with_names=visitor.approves)
    return _download("images.csv", rows)


@router.get("/labels.csv", response_class=StreamingResponse)
def labels(site: TheSite, visitor: Approver) -> StreamingResponse:
    """Export the approvals that stand, as a label table for `sidemark train`."""
    site.authenticator.log(visitor, AccessEvent.EXPORTED_LABELS)
    return _download("labels.csv", stream_labels(site.database))


@router.post("/read", openapi_extra=_FILE)
def read(upload: Upload) -> dict[str, object]:
    """Read the DICOM, PNG, JPEG or TIFF file that is the request's body. Nothing is kept."""
    return _without_path(ImageReading("", upload[0]).as_json())


@router.get("/status")
def status(site: TheSite) -> ServiceStatus:
    """Give the problems, the queue lengths, and the counts since the service started."""
    return site.status()


@monitoring.get("/health")
async def health(site: TheSite) -> JSONResponse:
    """Answer 200 while all is well, and else 503. It needs no token."""
    status = site.status()
    answer = {"healthy": status.healthy, "problems": status.problems}
    return JSONResponse(answer, 200 if status.healthy else 503)


@monitoring.get("/metrics", response_class=PlainTextResponse)
def metrics(site: TheSite) -> Response:
    """Give the service's metrics in Prometheus's text format."""
    registry = CollectorRegistry()
    registry.register(_ServiceCollector(site))
    ProcessCollector(registry=registry)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _download(name: str, table: Iterable[str]) -> StreamingResponse:
    saved = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(table, 200, saved, "text/csv")


def _summary(entry: WorklistEntry) -> dict[str, object]:
    return vars(entry.image) | {"status": entry.status}


def _without_path(reading: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in reading.items() if name != "path"}


class _ServiceCollector(Collector):
    def __init__(self, site: Site) -> None:
        self._site = site

    def collect(self) -> Iterator[Metric]:
        status = self._site.status()
        for family, names in ((GaugeMetricFamily, _GAUGES), (CounterMetricFamily, _COUNTERS)):
            for name, meaning in names.items():
                yield family(f"sidemark_{name}", meaning, getattr(status, name))
        judged = CounterMetricFamily("sidemark_judged", "Objects judged", labels=["verdict"])
        for verdict, count in status.judged.items():
            judged.add_metric([verdict], count)
        yield judged
        with self._site.database.reading() as db:
            alerts, waiting = count_open_alerts(db), count_waiting(db, Filters())
            undelivered = count_undelivered(db)
        yield GaugeMetricFamily("sidemark_undelivered_alerts", "Yet to be delivered", undelivered)
        yield GaugeMetricFamily("sidemark_open_alerts", "Alerts that nobody has closed", alerts)
        yield GaugeMetricFamily("sidemark_to_review", f"Cases, up to {MOST_COUNTED}", waiting)

"""The pages on which a person checks what was blanked and withheld. They name patients."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import PurePosixPath

from sidemark.audit.report.templating import templates_of
from sidemark.deid.outcomes import DeidResult, Outcome, Status
from sidemark.store.private import private_file

_PER_PAGE = 200


def sheet_path(output: str) -> str:
    """Within the summary's folder, of a released image's picture."""
    place = PurePosixPath(output)
    return f"pictures/{place.parts[0]}/{place.stem}.jpg"


def write_summary(result: DeidResult, outcomes: Iterable[Outcome], source: str, dest: str) -> None:
    folder = result.summary.parent
    for stale in folder.glob("page-*.html"):
        stale.unlink()
    texts = [released for released in (result.reports, result.table) if released]
    held = [Outcome(where, Status.WITHHELD, reason=why) for t in texts for where, why in t.withheld]
    listed = _with_held((o for o in outcomes if o.status is not Status.DUPLICATE), held)
    entries = result.counts.total() - result.counts[Status.DUPLICATE] + len(held)
    pages = [result.summary.name]
    pages += [f"page-{number + 1}.html" for number in range(1, -(-entries // _PER_PAGE))]

    environment = templates_of("sidemark.deid", "sidemark.audit.report")
    template = environment.get_template("deid.html")
    for number, name in enumerate(pages):
        shown = list(islice(listed, _PER_PAGE))
        sheets = {o.output: sheet_path(o.output) for o in shown if o.output}
        page = template.render(
            counts={status.value: result.counts[status] for status in Status},
            texts=texts,
            source=source,
            dest=dest,
            pages=pages,
            number=number,
            outcomes=shown,
            sheets={name: sheet for name, sheet in sheets.items() if (folder / sheet).exists()},
        )
        with private_file(folder / name) as file:
            file.write(page.encode())


def _with_held(outcomes: Iterator[Outcome], held: list[Outcome]) -> Iterator[Outcome]:
    """Withheld reports go after the withheld files."""
    for outcome in outcomes:
        if outcome.status is not Status.WITHHELD:
            yield from chain(held, [outcome], outcomes)
            return
        yield outcome
    yield from held

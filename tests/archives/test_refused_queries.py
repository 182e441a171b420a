"""Archives that refuse a query, answer it with nothing, or cannot narrow it."""

from datetime import date
from itertools import count

import pytest
from archive_samples import Index, day, row, visit
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.uid import MRImageStorage
from small_servers import dimse, web

import sidemark
from sidemark.archives import queries
from sidemark.archives.credentials import Credentials
from sidemark.archives.listing import Gap
from sidemark.archives.protocol import ArchiveError, Level, RefusedError, UnavailableError
from sidemark.archives.remote import Study, open_archive
from sidemark.archives.settings import ArchiveSettings, StudySelection

ONCE = ArchiveSettings(retries=0)
LISTED_ONLY = {"SOPClassUID": MRImageStorage, "Modality": "MR"}  # which saves retrieving them
NO_CAP = 10**6


def visits(number, days=1, **more):
    return [row(n, **visit(n, days), **LISTED_ONLY | more) for n in range(number)]


def sorted_out(found):
    found = list(found)
    studies = {each.uid for each in found if isinstance(each, Study)}
    return studies, [each for each in found if isinstance(each, Gap)]


def search(url, since=None, until=None):
    with open_archive(url, ONCE) as archive:
        studies, gaps = sorted_out(archive.studies(StudySelection.of(since, until, ())))
    return len(studies), gaps


def audit(url, db, settings=ONCE):
    return sidemark.audit_archive(url, settings=settings, db=db, workers=1).totals


class Refusing(Index):
    """Gives no rows at all where there are more than `most`, as dcm4chee does."""

    def __init__(self, images, most, **options):
        super().__init__(images, NO_CAP, **options)
        self.most = most

    def find(self, level, match, keys, most):
        answer = super().find(level, match, keys, most)
        if len(answer.rows) > self.most:
            raise RefusedError("too many")
        return answer

    def search(self, since=None, until=None):
        return sorted_out(self.archive().studies(StudySelection.of(since, until, ())))


@pytest.mark.parametrize("serve", [web, dimse])
@pytest.mark.parametrize("lost", [Level.SERIES, Level.IMAGE])
@pytest.mark.parametrize("counts", [False, True])
def test_an_empty_page_is_a_gap_and_nothing_is_forgotten(db, serve, lost, counts):
    rows, broken = [row(1, series, **LISTED_ONLY) for series in (1, 2)], False

    def quirk(level, match, rows):
        hit = broken and level is lost and match.get("SeriesInstanceUID") != "2.1.1"
        whole_study = level is Level.IMAGE and "SeriesInstanceUID" not in match
        return [] if hit or (broken and whole_study) else rows

    with serve(Index(rows, NO_CAP, counts=counts), quirk) as url:
        for broken in (False, True, False):
            totals = audit(url, db)
            assert (totals.counts.files, totals.partial_studies) == (2, int(broken))


@pytest.mark.parametrize(
    "answer",
    [
        lambda rows: 400,
        lambda rows: rows[:1],
        lambda rows: [rows[0]] * 2,
        lambda rows: [each | {"StudyInstanceUID": "1.9", "StationName": "X"} for each in rows],
        lambda rows: [{key: each[key] for key in each.keys() - {"Modality"}} for each in rows],
    ],
)
def test_a_study_is_listed_by_its_series_unless_one_query_surely_gives_the_same(answer):
    index, spanning = Index([row(1, series, **LISTED_ONLY) for series in (1, 2)], NO_CAP), []

    def quirk(level, match, rows):
        if level is not Level.IMAGE or "SeriesInstanceUID" in match:
            return rows
        spanning.append(match)
        return answer(rows)

    def stamps(contents):
        return contents.gap, {each: each.stamp for each in contents.instances}

    at_once = stamps(index.archive().contents("1.1"))
    assert (index.queries, at_once[0], len(at_once[1])) == (2, None, 2)
    with web(index, quirk) as url, open_archive(url) as archive:
        assert [stamps(archive.contents("1.1")) for _ in range(4)] == [at_once] * 4
    assert len(spanning) == 3


def test_metadata_that_lacks_a_listed_series_closes_no_gap():
    index = Index([row(1, 1), row(1, 2)], NO_CAP, counts=False)
    find = index.find
    index.find = lambda level, match, *a: find(
        level, match | {"SOPInstanceUID": "3.1.1.1"} if level is Level.IMAGE else match, *a
    )
    index.headers = lambda *_: [row(1, 1)]
    assert "no object in it" in index.archive().contents("1.1").gap
    index.headers = lambda *_: index.images
    assert index.archive().contents("1.1").gap is None


def test_a_series_that_the_archive_counts_as_empty_is_no_gap():
    def quirk(level, match, rows):
        emptied = {"SeriesInstanceUID": "2.9", "NumberOfSeriesRelatedInstances": "0"}
        return [*rows, emptied] if level is Level.SERIES else rows

    with web(Index([row(1)], NO_CAP), quirk) as url, open_archive(url) as archive:
        contents = archive.contents("1.1")
    assert (len(contents.instances), contents.gap) == (1, None)


def test_an_empty_page_of_studies_is_a_gap_if_a_longer_period_showed_one():
    def quirk(level, match, rows):
        return [] if match["StudyDate"] == f"{day(4)}-{day(4)}" else rows

    with web(Index(visits(30, days=10), cap=10), quirk) as url:
        _, (gap,) = search(url, "2024-01-01", "2024-01-10")
    assert gap.since == gap.until == date(2024, 1, 5)


@pytest.mark.parametrize(
    ("serve", "status"), [(dimse, 0xC000), (dimse, 0xA700), (web, 413), (web, 504)]
)
def test_a_query_that_is_too_broad_is_asked_in_shorter_periods(serve, status):
    def quirk(level, match, rows):
        return status if len(rows) > 4 else rows

    with serve(Index(visits(12, days=6), NO_CAP), quirk) as url:
        assert search(url, "2024-01-01", "2024-01-08") == (12, [])


@pytest.mark.parametrize("since", [None, "2024-01-01"])
@pytest.mark.parametrize("days", [1, 30])
def test_an_archive_that_refuses_long_answers_is_searched_whole(since, days):
    rows = [*visits(60, days), row(99, PatientID="Q1", StudyDate=day(0) if since else "")]
    found, gaps = Refusing(rows, 10).search(since)
    assert (len(found), gaps) == (61, [])


@settings(max_examples=40)
@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "StudyDate": st.sampled_from(["", day(0), day(0), day(1), "25670101"]),
                "StudyTime": st.sampled_from(["", "000000", "120000.5", "235959.9"]),
                "PatientID": st.text("1Az", min_size=1, max_size=2),
            }
        ),
        min_size=4,
        max_size=20,
    ),
    st.integers(3, 8),
    st.sets(st.sampled_from(["StudyTime", "PatientID", "AccessionNumber", "case"]), max_size=2),
    st.booleans(),
)
def test_every_study_behind_a_refusal_is_found_or_lies_in_a_gap(visits, most, ignores, dated):
    rows = [row(number, **each) for number, each in enumerate(visits)]
    index = Refusing(rows, most, ignores=ignores)
    found, gaps = index.search("2024-01-01" if dated else None)
    assert index.queries < 20_000
    for each in rows:
        if each["StudyInstanceUID"] not in found and (each["StudyDate"] or not dated):
            when = date.fromisoformat(each["StudyDate"] or "00010101")
            assert any(gap.since <= when <= gap.until for gap in gaps)


def test_the_fullest_day_is_not_taken_for_a_cap_where_a_longer_answer_is_refused():
    index = Refusing(visits(16, days=2), 10, ignores={"StudyTime", "PatientID", "AccessionNumber"})
    found, gaps = index.search("2024-01-01", "2024-01-31")
    assert (len(found), gaps) == (16, [])
    assert index.queries < 500


def test_a_refusal_that_no_narrower_query_lifts_ends_the_search_soon():
    index = Refusing(visits(30), 10, ignores=set(visit(0)))
    with pytest.raises(RefusedError, match="however narrow"):
        index.search("2024-01-01")
    assert index.queries < 20


def test_a_busy_archive_is_not_taken_for_one_that_was_asked_too_much():
    index = Index(visits(3), NO_CAP)
    with dimse(index, lambda *_: 0xA700) as url, pytest.raises(UnavailableError, match="A700"):
        search(url)
    assert index.queries == 2


def test_a_series_that_is_refused_as_too_long_is_listed_by_number():
    contents = Refusing([row(1, 1, n + 1) for n in range(12)], 10).archive().contents("1.1")
    assert (len(contents.instances), contents.gap) == (12, None)


def like_azure(level, match, rows):
    """Study Time is no search key, and a star is a letter."""
    if "StudyTime" in match:
        return 400
    return [] if any("*" in value for value in match.values()) else rows


@pytest.mark.parametrize("period", [(), ("2024-01-01", "2024-01-01"), ("2023-01-01",)])
@pytest.mark.parametrize("days", [1, 2])
@pytest.mark.parametrize("page", [200, 7])
def test_an_archive_with_no_time_or_wildcard_matching_has_no_false_gap(period, days, page):
    with web(Index(visits(30, days), NO_CAP), like_azure, page=page) as url:
        assert search(url, *period) == (30 // days if len(period) == 2 else 30, [])


def test_nor_has_it_where_it_holds_more_than_one_answer_may(monkeypatch):
    monkeypatch.setitem(queries._MOST, Level.STUDY, 200)
    with web(Index([*visits(450, days=2), row(999)], NO_CAP), like_azure) as url:
        assert search(url) == (451, [])


@pytest.mark.parametrize("serve", [web, dimse])
@pytest.mark.parametrize("cap", [NO_CAP, 6])
def test_a_longer_period_shows_whether_such_an_archive_has_a_cap(serve, cap):
    rows = [*visits(8), row(99, **visit(1, days=2))]
    with serve(Index(rows, cap), like_azure if serve is web else no_stars) as url:
        found, gaps = search(url, "2024-01-01", "2024-01-01")
    assert (found, len(gaps)) == ((8, 0) if cap == NO_CAP else (6, 1))


def no_stars(level, match, rows):
    return 0xA900 if match.keys() & {"StudyTime", "PatientID", "AccessionNumber"} else rows


def test_a_cap_in_such_an_archive_is_a_gap_with_no_dates_given_too():
    with web(Index(visits(30, days=2), cap=10), like_azure) as url:
        assert search(url)[1]


@pytest.mark.parametrize("renewed", [True, False])
def test_a_token_that_is_forbidden_in_mid_run_is_renewed_or_the_audit_stops(db, tmp_path, renewed):
    (file := tmp_path / "credentials").write_text("token = old")
    requests = count()

    def allows(token):
        if token == "Bearer new" or next(requests) < 4:
            return True
        file.write_text("token = new" if renewed else "token = old")
        return False

    def run():
        return audit(url, db, ArchiveSettings(Credentials.from_file(file), retries=0))

    with web(Index(visits(4, days=4), NO_CAP), allows=allows) as url:
        if not renewed:
            with pytest.raises(ArchiveError, match=r"HTTP 403.*credentials.*will carry on"):
                run()
            file.write_text("token = new")
        totals = run()
    assert (totals.counts.files, totals.partial_studies, totals.gaps) == (4, 0, ())


def test_one_forbidden_study_is_a_gap_and_the_rest_go_on(db):
    def quirk(level, match, rows):
        return 403 if level is not Level.STUDY and match["StudyInstanceUID"] == "1.1" else rows

    with web(Index(visits(3), NO_CAP), quirk) as url:
        totals = audit(url, db)
    assert (totals.counts.files, totals.partial_studies) == (2, 1)

"""A sample that is drawn, checked and signed on the site."""

import time

import pytest
from postgres import on_both_databases
from samples import L, R, limb, store
from site_samples import decide, put, serving

import sidemark


def automatic(db, archive, count):
    for number in range(count):
        put(archive, str(number))
    found = {str(n): limb((L, R)[n % 2], study=n, station=f"ROOM{n % 2}") for n in range(count)}
    store(db, archive, found | {"conflict": limb(L, recorded=R, study="c")})


def draw(api, size=60, **filters):
    answer = api.post("/samples", data={"size": size} | filters)
    assert answer.status_code == 303, answer.text
    return answer.headers["location"]


def look(api, path, shown, wrong=(), first=1):
    form = {"first": first, "shown": list(shown), "wrong": list(wrong)}
    return api.post(f"{path}/looked", data=form)


@on_both_databases
def test_a_sample_is_signed_only_once_every_picture_was_seen(db, archive):
    automatic(db, archive, 14)
    with serving(db) as site, site.program() as api:
        path = draw(api)
        look(api, path, range(1, 12))  # the twelfth did not reach the browser
        assert "image 12 has not been looked at" in api.post(f"{path}/sign-off").text
        assert "12 to 14 of 14" in api.get(path).text
        look(api, path, range(12, 15), first=12)
        assert "at most 19.27%" in api.get(path).text
        assert api.post(f"{path}/sign-off").status_code == 303
        again = site.program().post(f"{path}/sign-off")
        assert (again.status_code, f"{api.name} has already signed" in again.text) == (409, True)
    [sample] = sidemark.list_samples(db)
    assert (sample.state, sample.size, sample.checked_by) == ("passed", 14, api.name)


def test_an_image_without_a_picture_counts_for_nothing(site, api, archive):
    automatic(site.db, archive, 4)
    (archive / "0").unlink()
    path = draw(api)
    (archive / "1").unlink()
    look(api, path, range(1, 4))
    api.post(f"{path}/sign-off")
    [sample] = sidemark.list_samples(site.db)
    assert (sample.state, sample.size, sample.population) == ("passed", 2, 4)
    assert "1 image could not be shown" in api.get(path).text


def test_a_wrong_image_fails_it_at_once_and_the_hold_is_lifted_here_too(site, api, archive):
    def still_automatic():
        return sorted(e.station for e in sidemark.list_findings(site.db) if e.automatic)

    automatic(site.db, archive, 6)
    failed = draw(api, station="ROOM1")
    look(api, failed, [1, 2, 3], wrong=[2])
    assert still_automatic() == ["ROOM0"] * 3
    assert api.post(f"{failed}/explain", data={"reason": " "}).status_code == 409
    api.post(f"{failed}/explain", data={"reason": "a letter on the cassette"})
    assert "/samples?station=ROOM1&amp;size=60" in api.get(failed).text
    look(api, passed := draw(api, station="ROOM1"), [1, 2])
    api.post(f"{passed}/sign-off")
    assert [each.state for each in sidemark.list_samples(site.db)] == ["lifted", "passed"]
    deadline = time.monotonic() + 60
    while "ROOM1" not in still_automatic() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert still_automatic() == ["ROOM0"] * 3 + ["ROOM1"] * 2


def test_a_decided_image_is_never_drawn(site, api, archive):
    automatic(site.db, archive, 3)
    decide(api, site.ids()["0"], "leave_alone")
    draw(api)
    assert [(each.size, each.population) for each in sidemark.list_samples(site.db)] == [(2, 2)]


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ({"size": 0}, "from 1 to 3,000"),
        ({"station": "NOWHERE"}, "No automatic proposal"),
        ({"since": "2024-02-01", "until": "2024-01-01"}, 'value="2024-02-01"'),
    ],
)
def test_a_sample_that_cannot_be_drawn_keeps_the_form(site, api, archive, form, words):
    automatic(site.db, archive, 1)
    answer = api.post("/samples", data={"size": 5} | form)
    assert (answer.status_code, words in answer.text) == (400, True)


def test_a_viewer_can_only_look(site, api, archive):
    automatic(site.db, archive, 1)
    path, viewer = draw(api), site.program("viewer")
    for action in ("/samples", *(f"{path}/{each}" for each in ("looked", "sign-off", "explain"))):
        assert viewer.post(action, data={"size": 1, "first": 1}).status_code == 403
    assert "The radiograph" in viewer.get(f"{path}?first=1").text
    assert [viewer.get(p).status_code for p in (f"{path}?first=9", f"/samples/{10**30}")] == [
        200,
        404,
    ]

"""Signing in through a real OpenID provider, on this machine's loopback address."""

import socket
from contextlib import contextmanager
from datetime import timedelta

import httpx
import pytest
from openid_provider import CLIENT, providing
from playwright.sync_api import expect
from site_samples import PASSWORD, Served, sign_in

import sidemark
from sidemark.errors import SettingError
from sidemark.service.settings import Settings, SsoSettings
from sidemark.service.status import ServiceStatus
from sidemark.store.database import share_database
from sidemark.store.sql import now
from sidemark.web import openid
from sidemark.web.app import serve_site

GROUPS = {"viewers": ["radiology"], "approvers": ["pacs-admins"]}


@contextmanager
def signing_on(db, issuer, **sso):
    sso = {"issuer": issuer} | CLIENT | GROUPS | sso
    settings = Settings(db=db, web={"port": 0}, sso=sso)
    with share_database(db) as database, serve_site(settings, database, ServiceStatus) as port:
        served = Served(f"http://127.0.0.1:{port}", database, db)
        served.issuer = issuer
        yield served


@pytest.fixture(scope="module")
def issuer():
    with providing() as url:
        yield url


@pytest.fixture(scope="module")
def site(issuer, tmp_path_factory):
    with signing_on(tmp_path_factory.mktemp("sso") / "sidemark.db", issuer) as served:
        yield served


def register(site, sub, seconds=60, userinfo=(), **claims):
    person = {"claims": claims, "userinfo": dict(userinfo), "seconds": seconds}
    site.client().put(f"{site.issuer}/people/{sub}", json=person).raise_for_status()


def way_back(client, sub, change=lambda url: url):
    """Signs in at the provider, and gives the address to which that sends the browser."""
    there = change(httpx.URL(client.get("/login/sso").headers["location"]))
    form = client.get(there).next_request.url
    return client.send(client.post(form, data={"sub": sub}).next_request).next_request.url


def sign_on(site, sub, **person):
    register(site, sub, **person)
    client = site.client()
    return client, client.get(way_back(client, sub))


def is_signed_in(client):
    return client.get("/session").status_code == 204


def roles(site):
    return {each.name: each.role for each in sidemark.list_accounts(site.db)}


def test_groups_give_the_role_anew_at_each_sign_in(site):
    for groups, role in ((["x", "radiology", "pacs-admins"], "approver"), ("radiology", "viewer")):
        client, _ = sign_on(site, "1", preferred_username="A.Reviewer", groups=groups)
        assert roles(site)["sso:a.reviewer"] == role
        assert client.get("/api/labels.csv").status_code == (200 if role == "approver" else 403)
    assert 'type="password"' not in client.get("/account").text
    assert sidemark.revoke_access("sso:a.reviewer", db=site.db) == 2


@pytest.mark.parametrize("claims", [{}, {"groups": []}, {"groups": ["radiology-2", {"a": 1}]}])
def test_a_person_in_no_group_is_refused_and_loses_their_sessions(site, claims):
    earlier, _ = sign_on(site, "2", groups=["radiology"])
    assert is_signed_in(earlier)
    for sub in ("2", "stranger"):
        client, refused = sign_on(site, sub, preferred_username=sub, **claims)
        assert (refused.status_code, "no group" in refused.text) == (403, True)
        assert not is_signed_in(client)
    assert not is_signed_in(earlier)
    assert "sso:stranger" not in roles(site)
    assert list(sidemark.list_accesses(site.db))[-1].event == "sign_in_failed"


def test_a_session_ends_within_the_hour_so_that_the_groups_are_read_again(site, monkeypatch):
    (client, _), local = sign_on(site, "6", groups=["radiology"]), site.person()
    monkeypatch.setattr("sidemark.store.accounts.now", lambda: now() + timedelta(minutes=61))
    assert (is_signed_in(client), is_signed_in(local)) == (False, True)


def test_a_name_takes_over_no_account(site):
    local = site.account("approver")
    for sub in ("3", "4"):
        sign_on(site, sub, preferred_username=local, groups=["radiology"])
    found = [roles(site)[name] for name in (local, f"sso:{local}", f"sso:{local}-2")]
    assert found == ["approver", "viewer", "viewer"]
    assert sign_in(site.client(), local).status_code == 303
    assert sign_in(site.client(), f"sso:{local}").status_code == 400
    with pytest.raises(SettingError, match="single sign-on"):
        sidemark.change_account(f"sso:{local}", password=PASSWORD, db=site.db)
    with pytest.raises(SettingError, match="single sign-on"):
        sidemark.issue_token(f"sso:{local}", db=site.db)


def test_an_answer_counts_only_once_and_only_in_the_browser_that_asked(site):
    register(site, "5", groups=["radiology"])
    client, other, stranger = site.client(), site.client(), site.client()
    back, _ = way_back(client, "5"), way_back(other, "5")
    cookies = httpx.Cookies(client.cookies)
    wrong_state = site.client(cookies=cookies)
    attempts = [(other, back), (stranger, back), (wrong_state, back.copy_set_param("state", "é"))]
    for browser, url in attempts:
        assert (browser.get(url).status_code, is_signed_in(browser)) == (400, False)
    assert (client.get(back).status_code, is_signed_in(client)) == (303, True)
    replay = site.client(cookies=cookies)
    assert (replay.get(back).status_code, is_signed_in(replay)) == (400, False)


@pytest.mark.parametrize("bound", ["nonce", "code_challenge"])
def test_a_code_that_was_asked_for_with_another_nonce_or_challenge_is_refused(site, bound):
    register(site, "6", groups=["radiology"])
    client = site.client()
    back = way_back(client, "6", lambda url: url.copy_set_param(bound, "a" * 43))
    assert (client.get(back).status_code, is_signed_in(client)) == (400, False)


def test_a_token_that_the_provider_did_not_sign_is_refused(site, monkeypatch):
    fetch = openid._Client.fetch_access_token

    def tampered(*arguments, **options):
        token = fetch(*arguments, **options)
        return token | {"id_token": token["id_token"][:-12] + "A" * 12}

    monkeypatch.setattr(openid._Client, "fetch_access_token", tampered)
    client, refused = sign_on(site, "6", groups=["radiology"])
    assert (refused.status_code, is_signed_in(client)) == (400, False)


def test_an_expired_token_is_refused_and_the_log_says_so(site, caplog):
    client, refused = sign_on(site, "7", seconds=-120, groups=["pacs-admins"])
    assert (refused.status_code, is_signed_in(client)) == (400, False)
    assert "expired_token" in caplog.text


def test_a_wrong_secret_is_named_in_the_log_but_not_repeated(db, issuer, caplog):
    with signing_on(db, issuer, client_secret="another SECRET") as site:
        assert sign_on(site, "8", groups=["radiology"])[1].status_code == 400
    assert ("invalid_client" in caplog.text, "SECRET" in caplog.text) == (True, False)


def test_groups_may_lie_within_a_claim_that_only_userinfo_gives(db, issuer):
    with signing_on(db, f"{issuer}/", groups_claim="realm_access.roles") as site:
        client, _ = sign_on(site, "9", userinfo={"realm_access": {"roles": ["radiology"]}})
        assert is_signed_in(client)


def test_local_accounts_work_while_the_provider_is_down(db, caplog):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with signing_on(db, f"http://127.0.0.1:{unheard.getsockname()[1]}") as site:
            assert site.client().get("/login/sso").status_code == 503
            assert is_signed_in(site.person())
    assert "cannot be reached" in caplog.text


def test_without_a_provider_its_routes_let_nobody_in(shared_site):
    stranger = shared_site.client()
    paths = ("/login/sso", "/login/sso/callback?code=a&state=b")
    assert [stranger.get(path).status_code for path in paths] == [404, 404]
    assert "/login/sso" not in stranger.get("/login").text


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"issuer": "http://login.example", "client_id": "a"} | GROUPS, "https://HOST"),
        ({"issuer": "https://login.example"} | GROUPS, "go together"),
        ({"issuer": "https://login.example", "client_id": "a"}, "nobody could sign in"),
    ],
)
def test_unsafe_or_incomplete_settings_are_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        SsoSettings(**settings)


def test_a_browser_comes_back_to_the_page_and_filters_that_it_asked_for(site, browser):
    register(site, "10", preferred_username="reviewer", groups=["pacs-admins"])
    page = browser.new_page()
    page.goto(asked := f"{site.url}/?station=ROOM+1%262&since=2024-03-01")
    page.get_by_role("link", name="Sign in with your hospital account").click()
    page.get_by_role("textbox").fill("10")
    page.get_by_role("button", name="Go on").click()
    expect(page).to_have_url(asked)
    expect(page.get_by_role("link", name="sso:reviewer · approver")).to_be_visible()
    page.close()

"""What the site refuses, and whom."""

import asyncio
import logging
import re
import shutil
import socket
import ssl
import subprocess
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx
import pytest
from fastapi.routing import iter_route_contexts
from site_samples import PASSWORD, audit, put, serving, sign_in

import sidemark
from sidemark.errors import SidemarkError
from sidemark.service.settings import WebSettings
from sidemark.service.status import ServiceStatus
from sidemark.web.app import create_app
from sidemark.web.context import Site

APP = create_app(Site(WebSettings(), None, ServiceStatus, None, None))
ROUTES = sorted(
    (method, route.path) for route in iter_route_contexts(APP.routes) for method in route.methods
)
OPEN = [("GET", "/health"), ("GET", "/login"), ("POST", "/login")]
OPEN += [("GET", "/login/sso"), ("GET", "/login/sso/callback")]
GUARDED = [route for route in ROUTES if route not in OPEN]


def filled(path, case_id):
    return re.sub(r"\{\w+\}", str(case_id), path.replace("{size}", "whole"))


@pytest.fixture
def case_id(site, archive):
    put(archive, "a", "L", Laterality="R")
    audit(site.db, archive)
    return site.ids()["a"]


@pytest.mark.parametrize(
    "shown", [{}, {"Authorization": "Bearer guess"}, {"Cookie": "sidemark=guess"}]
)
def test_every_route_but_login_and_health_refuses_a_stranger(site, case_id, shown):
    assert {("GET", "/metrics"), ("GET", "/api/openapi.json"), ("GET", "/")} < set(GUARDED)
    stranger = site.client(headers=shown)
    for method, path in [*GUARDED, ("GET", "/not-yet-written"), ("GET", "/login/")]:
        answer = stranger.request(method, filled(path, case_id))
        sent_to_login = answer.status_code == 303 and answer.headers["location"].startswith(
            "/login"
        )
        assert answer.status_code == 401 or sent_to_login, (method, path)
        assert "ACC-" not in answer.text
    assert [stranger.get(path).status_code for path in ("/login", "/health")] == [200, 200]


def test_every_change_needs_the_sessions_own_csrf_token(site, case_id):
    person, other = site.person(), site.person()
    for path in (filled(path, case_id) for method, path in GUARDED if method == "POST"):
        assert person.post(path).status_code == 403, path
        assert person.post(path, data={"csrf": other.csrf}).status_code == 403, path
        assert person.post(path, headers={"X-CSRF-Token": other.csrf}).status_code == 403, path
    assert person.post("/logout", data={"csrf": person.csrf}).status_code == 303


def test_a_viewer_can_look_but_not_decide_close_or_export(site, case_id):
    viewer, alert = site.program("viewer"), site.alert(case_id)
    ruling = {"choice": "leave_alone", "seen": viewer.get(f"/api/cases/{case_id}").json()["seen"]}
    refused = [
        viewer.post(f"/api/cases/{case_id}/decision", json=ruling),
        viewer.post(f"/cases/{case_id}/decision", data=ruling),
        viewer.post(f"/api/alerts/{alert}/close", json={"closure": "repeated"}),
        viewer.post(f"/alerts/{alert}/close", data={"closure": "repeated"}),
        viewer.post(f"/api/cases/{case_id}/undo", json=ruling),
        viewer.post(f"/cases/{case_id}/undo", data=ruling),
        viewer.get("/api/labels.csv"),
    ]
    assert {answer.status_code for answer in refused} == {403}
    assert "/decision" not in viewer.get(f"/cases/{case_id}").text
    sidemark.change_account(viewer.name, role="approver", db=site.db)
    assert viewer.post(f"/api/cases/{case_id}/decision", json=ruling).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://other.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}],
)
def test_another_sites_form_cannot_even_sign_in(site, headers):
    assert sign_in(site.client(), "anyone", headers=headers).status_code == 403


def test_another_site_may_link_to_a_page_but_not_embed_it(api):
    for destination, status in (("document", 200), ("image", 403), ("iframe", 403)):
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}
        assert api.get("/", headers=headers).status_code == status


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("[::1]", 200), ("other.example", 400), ("localhost.example:80", 400)],
)
def test_only_the_sites_own_names_are_answered(api, host, status):
    assert api.get("/login", headers={"Host": host}).status_code == status
    assert api.get("/health", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize(
    ("path", "header", "status"),
    [
        ("/api/read", ("Content-Length", "2000001"), 413),
        ("/login", ("Content-Length", "20000"), 413),
        ("/api/read", ("Transfer-Encoding", "chunked"), 411),
    ],
)
def test_a_body_that_may_be_too_large_is_refused_before_it_is_sent(site, api, path, header, status):
    connection = HTTPConnection(urlsplit(site.url).netloc, timeout=30)
    connection.putrequest("POST", path)
    connection.putheader("Authorization", api.headers["Authorization"])
    connection.putheader(*header)
    connection.endheaders()
    assert connection.getresponse().status == status
    connection.close()


def test_no_answer_is_cached_or_may_load_anything_from_elsewhere(site, api):
    for answer in (api.get("/"), api.get("/nowhere"), site.client().get("/"), api.get("/metrics")):
        policy = answer.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'")
        assert "unsafe" not in policy
        assert answer.headers["Cache-Control"] == "no-store"
    assert [api.get(path).status_code for path in ("/docs", "/redoc")] == [404, 404]


def test_neither_an_address_nor_an_exceptions_message_reaches_the_log(db, caplog):
    def failing():
        raise ValueError("secret".upper())

    caplog.set_level(logging.DEBUG)
    with serving(db, failing) as site:
        client = site.program()
        assert client.get("/?accession=SECRET").status_code == 200
        answer = client.get("/api/status")
    assert (answer.status_code, "SECRET" in answer.text) == (500, False)
    logged = [caplog.handler.format(r) for r in caplog.records if not r.name.startswith("http")]
    assert any("failed with ValueError" in line for line in logged)
    assert not any("SECRET" in line for line in logged)


def test_https_is_served_with_a_cookie_that_needs_it(db, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("needs the Debian package openssl")
    certificate, key = tmp_path / "site.pem", tmp_path / "site.key"
    command = (
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=x -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True)
    with serving(db, certificate=certificate, key=key) as site:
        client = site.client(verify=ssl.create_default_context(cafile=certificate))
        cookie = sign_in(client, site.account()).headers["Set-Cookie"]
        assert client.get("/").status_code == 200
        with pytest.raises(httpx.TransportError):
            client.get(site.url.replace("https", "http"))
        client.close()
    assert cookie.startswith("__Host-")
    assert {"Secure", "HttpOnly", "SameSite=lax"} <= set(cookie.split("; "))
    with pytest.raises(SidemarkError, match="certificate"), serving(db, certificate=key):
        pass


def test_behind_a_proxy_the_public_name_works_and_the_persons_address_is_logged(db):
    public = "https://sidemark.example"
    with serving(db, base_url=public, trusted_proxies=["127.0.0.1"]) as site:
        headers = {"Host": "sidemark.example", "Origin": public, "X-Forwarded-For": "192.0.2.7"}
        assert sign_in(site.client(), site.account(), PASSWORD, headers=headers).status_code == 303
    assert [each.address for each in sidemark.list_accesses(db)] == ["192.0.2.7"]


@pytest.mark.parametrize(("peer", "status"), [("192.0.2.1", 200), ("192.0.2.9", 403)])
def test_nobody_goes_round_the_proxy(peer, status):
    web = WebSettings(host="0.0.0.0", base_url="https://a.example", trusted_proxies=["192.0.2.1"])
    direct = httpx.ASGITransport(
        create_app(Site(web, None, ServiceStatus, None, None)), client=(peer, 1)
    )
    request = httpx.Request(
        "GET", "http://a.example/health", headers={"X-Forwarded-For": "192.0.2.1"}
    )
    assert asyncio.run(direct.handle_async_request(request)).status_code == status


def test_without_a_proxy_no_forwarded_address_is_believed(site):
    sign_in(site.client(), site.account(), headers={"X-Forwarded-For": "192.0.2.7"})
    assert [each.address for each in sidemark.list_accesses(site.db)] == ["127.0.0.1"]


def test_a_port_in_use_is_named(db):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(SidemarkError, match=f"port {port}"), serving(db, port=port):
            pass

"""A real OpenID provider, Django OAuth Toolkit, in a process of its own on the loopback address.

It insists on PKCE, the client's secret and the redirect URI. Tests add people with PUT /people/SUB,
and those sign in by their SUB alone.
"""

import json
import subprocess
import sys
from contextlib import contextmanager
from wsgiref.simple_server import WSGIRequestHandler, make_server

CLIENT = {"client_id": "sidemark", "client_secret": "a SECRET+word"}
PEOPLE = {}
urlpatterns = []


@contextmanager
def providing():
    """Gives its issuer."""
    with subprocess.Popen([sys.executable, __file__], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://localhost:{int(process.stdout.readline())}"
        finally:
            process.kill()


def _configure():
    import django
    from django.conf import settings
    from django.core.management import call_command
    from jwcrypto.jwk import JWK

    apps = ["django.contrib.auth", "django.contrib.contenttypes", "oauth2_provider"]
    key = JWK.generate(kty="RSA", size=2048).export_to_pem(private_key=True, password=None)
    settings.configure(
        ALLOWED_HOSTS=["localhost"],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
        INSTALLED_APPS=apps,
        LOGIN_URL="/login",
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
        ],
        MIGRATION_MODULES={app.split(".")[-1]: None for app in apps},
        OAUTH2_PROVIDER={
            "OAUTH2_VALIDATOR_CLASS": "__main__.Validator",
            "OIDC_ENABLED": True,
            "OIDC_RSA_PRIVATE_KEY": key.decode(),
            "PKCE_REQUIRED": True,
            "SCOPES": dict.fromkeys(("openid", "profile", "email"), ""),
        },
        ROOT_URLCONF="__main__",
        SECRET_KEY="for tests",
        SESSION_ENGINE="django.contrib.sessions.backends.signed_cookies",
    )
    django.setup()
    call_command("migrate", run_syncdb=True, verbosity=0)


def _serve():
    _configure()
    global Validator
    from django.contrib.auth import get_user_model, login
    from django.core.wsgi import get_wsgi_application
    from django.http import HttpResponse, HttpResponseRedirect
    from django.urls import include, path
    from oauth2_provider.models import Application
    from oauth2_provider.oauth2_validators import OAuth2Validator
    from oauth2_provider.settings import oauth2_settings

    class Validator(OAuth2Validator):
        oidc_claim_scope = None

        def get_additional_claims(self, request):
            return PEOPLE[request.user.username]["claims"]

        def get_userinfo_claims(self, request):
            return super().get_userinfo_claims(request) | PEOPLE[request.user.username]["userinfo"]

    def add(request, sub):
        PEOPLE[sub] = json.loads(request.body)
        oauth2_settings.ID_TOKEN_EXPIRE_SECONDS = PEOPLE[sub]["seconds"]
        return HttpResponse()

    def sign_in(request):
        if request.method == "GET":
            return HttpResponse('<form method="post"><input name="sub"><button>Go on</button>')
        login(request, get_user_model().objects.get_or_create(username=request.POST["sub"])[0])
        return HttpResponseRedirect(request.GET["next"])

    urlpatterns.extend(
        [
            path("people/<sub>", add),
            path("login", sign_in),
            path("", include("oauth2_provider.urls")),
        ]
    )
    Application.objects.create(
        **CLIENT,
        algorithm="RS256",
        authorization_grant_type="authorization-code",
        client_type="confidential",
        hash_client_secret=False,
        redirect_uris="http://127.0.0.1/login/sso/callback",  # on loopback, any port fits
        skip_authorization=True,
    )
    quiet = type("Quiet", (WSGIRequestHandler,), {"log_message": lambda *_: None, "timeout": 1})
    server = make_server("127.0.0.1", 0, get_wsgi_application(), handler_class=quiet)
    print(server.server_port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    _serve()

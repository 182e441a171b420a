"""Who hears of which station."""

import hashlib
from dataclasses import dataclass

from pydantic import SecretStr

from sidemark.live.settings import AlertSettings


@dataclass(frozen=True)
class Destination:
    url: SecretStr
    setting: str
    """Where the settings give it. The log calls it so, since any part of a URL may be secret."""


def destinations(settings: AlertSettings) -> dict[str, Destination]:
    """By the key that the database knows each under. A URL given twice is one destination."""
    lists = {"alerts.notify": settings.notify} | {
        f"alerts.routes[{n}].notify": route.notify for n, route in enumerate(settings.routes, 1)
    }
    return {
        _key(url): Destination(url, f"{name}[{number}]")
        for name, urls in lists.items()
        for number, url in enumerate(urls, 1)
    }


def keys_for(station: str, settings: AlertSettings) -> set[str]:
    routed = (url for route in settings.routes if route.covers(station) for url in route.notify)
    return set(map(_key, (*settings.notify, *routed)))


def _key(url: SecretStr) -> str:
    """The URL itself is never stored."""
    return hashlib.sha256(url.get_secret_value().encode(errors="replace")).hexdigest()[:16]

"""Reads and checks each kind of value that the settings hold. No message repeats a value."""

import json
import logging
import re
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from pathlib import Path
from string import Formatter
from typing import Annotated, TypeVar
from urllib.parse import urlsplit

from apprise import Apprise
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    SecretStr,
)

from sidemark.archives.addresses import Address, checked_ae_title
from sidemark.archives.settings import Hours, StudySelection
from sidemark.errors import SettingError, StoreError
from sidemark.laterality.series import Attribute
from sidemark.laterality.sides import Alphabet
from sidemark.store.address import parse_address

# Apprise logs URLs and servers' answers, and either can hold a secret.
logging.getLogger("apprise").propagate = False

_BASE_URL = re.compile(r"(https?)://([a-z0-9._-]+|\[[0-9a-f:.]+\])(?::(\d{1,5}))?/?")
_USUAL_PORTS = {"http": 80, "https": 443}
LOOPBACK = "127.0.0.1"
_VIEWER_FIELDS = (
    "study_instance_uid", "series_instance_uid", "sop_instance_uid", "accession_number",
    "patient_id",
)  # fmt: skip
_VIEWER_START = re.compile(
    r"(?!javascript:|vbscript:|data:)(https?://[^/?#{\s]+[/?#]|(?!https?:)[a-z][a-z0-9+.-]*:)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Sender:
    network: IPv4Network | IPv6Network
    ae_title: str | None

    def admits(self, ae_title: str, address: str) -> bool:
        peer = ip_address(address)
        # A port that listens on IPv6 sees IPv4 senders so.
        plain = (isinstance(peer, IPv6Address) and peer.ipv4_mapped) or peer
        return plain in self.network and self.ae_title in (None, ae_title.strip())


def is_loopback(host: str) -> bool:
    return ip_address(host).is_loopback


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise SettingError("it must be text in quotes")
    return value.strip()


def _host(value: object) -> str:
    text = _text(value)
    try:
        return str(ip_address("127.0.0.1" if text.lower() == "localhost" else text))
    except ValueError:
        raise SettingError("give an IP address of this machine, or 0.0.0.0 for all") from None


def _network(value: object) -> IPv4Network | IPv6Network:
    try:
        return ip_network(value if isinstance(value, IPv4Network | IPv6Network) else _text(value))
    except ValueError:
        raise SettingError("give an IP address, or a network such as 10.1.8.0/24") from None


def _proxy(value: object) -> IPv4Network | IPv6Network:
    if not (network := _network(value)).prefixlen:
        raise SettingError("that would trust everyone: give the proxy's own address")
    return network


def _sender(value: object) -> Sender:
    if isinstance(value, Sender):
        return value
    title, named, address = _text(value).rpartition("@")
    try:
        network = _network(address)
    except SettingError:
        raise SettingError(
            "a sender is an IP address or a network such as 10.1.8.0/24, after AE_TITLE@ if wished"
        ) from None
    if not (named or network.prefixlen):
        raise SettingError("that would admit everyone: narrow the network, or add AE_TITLE@")
    return Sender(network, checked_ae_title(title) if named else None)


def _dicom_address(value: object) -> Address:
    try:
        address = value if isinstance(value, Address) else Address.parse(_text(value))
    except SettingError:
        address = None
    if not address or address.scheme != "dicom" or not address.port:
        raise SettingError("give dicom://AE_TITLE@HOST:PORT")
    return address


def _base_url(value: object) -> str:
    """Spell the URL as a browser spells an origin."""
    found = _BASE_URL.fullmatch(_text(value).lower())
    if not found or not 0 < (port := int(found[3] or _USUAL_PORTS[found[1]])) < 65536:
        raise SettingError("give https://HOST or https://HOST:PORT, with no path")
    return f"{found[1]}://{found[2]}" + ("" if port == _USUAL_PORTS[found[1]] else f":{port}")


def _viewer_url(value: object) -> str:
    """Check a template. Its host is fixed, so that no header can send a reviewer elsewhere."""
    if not _VIEWER_START.match(text := _text(value)):
        raise SettingError("a viewer's address starts with https://HOST/, or with its own scheme")
    try:
        fields = {tuple(rest) for _, *rest in Formatter().parse(text) if rest[0] is not None}
    except ValueError:
        fields = set()
    if not fields or not fields <= {(name, "", None) for name in _VIEWER_FIELDS}:
        known = ", ".join(f"{{{name}}}" for name in _VIEWER_FIELDS)
        raise SettingError(f"it needs one or more of these placeholders, and no other: {known}")
    return text


def is_private_url(url: str) -> bool:
    """Say whether nobody on the network can read what is sent to it."""
    parts = urlsplit(url)
    near = parts.scheme == "http" and parts.hostname in ("localhost", LOOPBACK, "::1")
    return near or (parts.scheme == "https" and bool(parts.hostname))


def _issuer(value: object) -> str:
    url = _text(value).removesuffix("/.well-known/openid-configuration")
    if re.search(r"[@?#\s]", url) or not is_private_url(url):
        raise SettingError("give the provider's issuer, as https://HOST or https://HOST/PATH")
    return url


def _notify_url(url: SecretStr) -> SecretStr:
    text = url.get_secret_value().strip()
    if not Apprise.instantiate(text):
        raise SettingError(
            "Apprise does not take this URL. A plain webhook is json://HOST/PATH, or jsons:// "
            "for HTTPS; write characters such as @ / # in a password as %40 %2F %23"
        )
    return SecretStr(text)


def _path(value: object) -> Path:
    text = str(value) if isinstance(value, Path) else _text(value)
    if not text or "\0" in text:
        raise SettingError("it is not a path")
    return Path(text)


def _database(value: object) -> Path | str:
    text = str(value) if isinstance(value, Path) else _text(value)
    try:
        address = parse_address(text)
    except StoreError as error:
        raise SettingError(str(error)) from None
    return _path(text and address) if isinstance(address, Path) else text


def _alphabet(value: object) -> Alphabet:
    if (letters := _text(value).upper()) not in list(Alphabet):
        raise SettingError(f"it must be one of {', '.join(Alphabet)}")
    return Alphabet(letters)


def _hl7_field(value: object) -> str:
    if not (found := re.fullmatch(r"(ORC|OBR|IPC|Z\w\w)[-.]([1-9]\d?)", _text(value).upper())):
        raise SettingError("give a field of ORC, OBR, IPC or a Z segment, such as OBR-20")
    return "-".join(found.groups())


def _attribute(value: object) -> Attribute:
    keywords = {each.lower(): each for each in Attribute}
    if not (found := keywords.get(re.sub("[ _]", "", _text(value).lower()))):
        raise SettingError(f"it must be {' or '.join(Attribute)}")
    return found


def _hours(value: object) -> Hours:
    return value if isinstance(value, Hours) else Hours.parse(_text(value))


def _modalities(codes: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(StudySelection.of(None, None, codes).modalities))


def _list(value: object) -> object:
    """Read a list. One item needs no brackets, and in the environment several are JSON."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value) if value.lstrip().startswith("[") else [value]
    except (ValueError, RecursionError):
        raise SettingError('write a list as JSON: ["one", "two"]') from None


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise SettingError("it must be a number")
    return value


_Item = TypeVar("_Item")
Listed = Annotated[tuple[_Item, ...], BeforeValidator(_list)]
Whole = Annotated[int, BeforeValidator(_not_a_switch)]
Number = Annotated[float, BeforeValidator(_not_a_switch)]
Port = Annotated[Whole, Field(ge=0, le=65535)]
AeTitle = Annotated[str, AfterValidator(checked_ae_title)]
BaseUrl = Annotated[str, PlainValidator(_base_url)]
DatabaseAddress = Annotated[Path | str, PlainValidator(_database)]
DicomAddress = Annotated[Address, PlainValidator(_dicom_address)]
Host = Annotated[str, PlainValidator(_host)]
Letters = Annotated[Alphabet, PlainValidator(_alphabet)]
Network = Annotated[IPv4Network | IPv6Network, PlainValidator(_proxy)]
NotifyUrl = Annotated[SecretStr, AfterValidator(_notify_url)]
FilePath = Annotated[Path, PlainValidator(_path)]
SenderRule = Annotated[Sender, PlainValidator(_sender)]
ViewerUrl = Annotated[str, PlainValidator(_viewer_url)]
Hl7Field = Annotated[str, PlainValidator(_hl7_field)]
Issuer = Annotated[str, PlainValidator(_issuer)]
SideAttribute = Annotated[Attribute, PlainValidator(_attribute)]
DailyHours = Annotated[Hours, PlainValidator(_hours)]
Modalities = Annotated[Listed[str], AfterValidator(_modalities)]
ArchiveUrl = Annotated[str, PlainValidator(lambda url: Address.parse(_text(url)).url)]

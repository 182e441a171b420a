"""Defines and checks everything that `serve` can be told.

A value that would expose patients to the network is refused, whoever builds the settings. No
message repeats a value, which may be a secret in the wrong place.
"""

import json
import logging
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from pathlib import Path
from string import Formatter
from typing import Annotated, Any, Self, TypeVar
from urllib.parse import urlsplit

from apprise import Apprise
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    SecretStr,
    model_validator,
)

from sidemark.archives.addresses import Address, checked_ae_title
from sidemark.archives.credentials import Credentials
from sidemark.archives.settings import DEFAULT_AE_TITLE, ArchiveSettings, Hours, StudySelection
from sidemark.errors import SettingError, StoreError
from sidemark.laterality.series import Attribute
from sidemark.laterality.sides import Alphabet
from sidemark.store import DEFAULT_DATABASE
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


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class _WithCertificate(_Section):
    certificate: FilePath | None = None
    """It is PEM, with any intermediate certificates after it."""
    key: FilePath | None = None
    """It is PEM, and not needed if the certificate's file holds it."""

    @model_validator(mode="after")
    def _key_has_certificate(self) -> Self:
        if self.key and not self.certificate:
            raise SettingError("key needs certificate")
        return self


class DicomSettings(_WithCertificate):
    """Sets up the receiver. With a certificate it speaks only TLS."""

    host: Host = LOOPBACK
    port: Port = 11112
    """0 picks a free one."""
    ae_title: AeTitle = DEFAULT_AE_TITLE
    allowed_senders: Listed[SenderRule] = ()
    ca_file: FilePath | None = None
    """If given, a sender must show a certificate that it signed."""
    storage: FilePath | None = None
    """Received files go into this folder. None means beside the database."""
    keep_days: Annotated[Number, Field(ge=0, le=36_500)] = 7
    min_free_mb: Annotated[Whole, Field(ge=0)] = 1024
    max_object_mb: Annotated[Whole, Field(ge=1)] = 2048
    max_associations: Annotated[Whole, Field(ge=1, le=1000)] = 32
    transfer_syntaxes: Listed[Annotated[str, Field(pattern=r"^[0-9][0-9.]{0,63}$")]] = ()
    """Only those with these UIDs are taken. With none given, all are."""

    def admits(self, ae_title: str, address: str) -> bool:
        """Say whether a sender may connect. With no list, which needs a loopback port, all may."""
        rules = self.allowed_senders
        return not rules or any(rule.admits(ae_title, address) for rule in rules)

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if not is_loopback(self.host) and not self.allowed_senders:
            raise SettingError(
                "a host other than loopback needs allowed_senders, "
                'such as ["CR_ROOM1@10.1.2.3", "10.1.8.0/24"]'
            )
        if self.ca_file and not self.certificate:
            raise SettingError("ca_file needs certificate: without TLS no sender shows one")
        return self


class Hl7Settings(_WithCertificate):
    """Sets up the port that takes orders from the RIS. With a certificate it speaks only TLS."""

    host: Host = LOOPBACK
    port: Port | None = None
    """None opens no port, and 0 picks a free one."""
    allowed_senders: Listed[SenderRule] = ()
    ca_file: FilePath | None = None
    """If given, a sender must show a certificate that it signed."""
    accession_field: Annotated[str, PlainValidator(_hl7_field)] | None = None
    max_message_kb: Annotated[Whole, Field(ge=1, le=100_000)] = 1000
    max_connections: Annotated[Whole, Field(ge=1, le=1000)] = 16
    timeout_seconds: Annotated[Number, Field(gt=0, le=3600)] = 30
    """A message that has begun must be whole within this time."""

    def admits(self, address: str) -> bool:
        rules = self.allowed_senders
        return not rules or any(rule.admits("", address) for rule in rules)

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if any(rule.ae_title for rule in self.allowed_senders):
            raise SettingError("HL7 has no AE titles: give allowed_senders as addresses alone")
        if not is_loopback(self.host) and not self.allowed_senders:
            raise SettingError(
                'a host other than loopback needs allowed_senders, such as ["10.1.2.3"]'
            )
        if self.ca_file and not self.certificate:
            raise SettingError("ca_file needs certificate: without TLS no sender shows one")
        return self


class ForwardSettings(_WithCertificate):
    """Names the archive to forward to. The certificate is Sidemark's, for one that asks for it."""

    to: DicomAddress | None = None
    """None turns forwarding off."""
    tls: bool = False
    ca_file: FilePath | None = None
    """It replaces the public certificate authorities."""
    timeout_seconds: Annotated[Number, Field(gt=0, le=3600)] = 60
    fill: bool = False
    """With it, automatic proposals are written into images on their way."""
    fill_wait_seconds: Annotated[Number, Field(ge=0, le=3600)] = 10
    """A study must have been quiet this long before it is filled."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.fill and not self.to:
            raise SettingError("fill needs the key 'to': only forwarded images are filled")
        if (self.ca_file or self.certificate) and not self.tls:
            raise SettingError("ca_file and certificate need tls = true")
        return self


class Route(_Section):
    stations: Annotated[Listed[str], Field(min_length=1)]
    """They are station names, in either case. `*` stands for any text."""
    notify: Annotated[Listed[NotifyUrl], Field(min_length=1)]

    def covers(self, station: str) -> bool:
        literal = (name.replace("[", "[[]").replace("?", "[?]") for name in self.stations)
        return any(fnmatchcase(station.casefold(), name.strip().casefold()) for name in literal)


class AlertSettings(_Section):
    notify: Listed[NotifyUrl] = ()
    """These Apprise URLs hear of every station."""
    routes: Listed[Route] = ()
    """These hear of some stations, as well."""
    missing_markers: bool = True
    missing_marker_seconds: Annotated[Number, Field(ge=0, le=3600)] = 30
    doubtful_markers: bool = True
    """With it, a letter too doubtful for the audit to report can raise a conflict."""
    max_age_hours: Annotated[Number, Field(gt=0, le=1_000_000)] = 24
    burst: Annotated[Whole, Field(ge=1, le=1_000_000)] = 5
    """A station may raise this many alerts of one cause in `burst_seconds` before a digest."""
    burst_seconds: Annotated[Number, Field(gt=0, le=3600)] = 60


class DigestSettings(_Section):
    """Says who is sent the last month's rates."""

    notify: Listed[NotifyUrl] = ()
    """These Apprise URLs get technologists' codes, and no names."""
    approvers: Listed[NotifyUrl] = ()
    """These get the names too, so only approvers may read them."""
    day: Annotated[Whole, Field(ge=1, le=28)] = 2
    """It goes out on this day of the month. By the second, a nightly audit has seen it all."""


class _ArchiveAccess(_Section):
    """Says how to reach an archive, as `audit`'s options would."""

    credentials: FilePath | None = None
    ca_file: FilePath | None = None
    plain_http: bool = False
    ae_title: AeTitle = DEFAULT_AE_TITLE
    move_port: Port | None = None

    def connection(self, **more: Any) -> ArchiveSettings:
        credentials = Credentials.from_file(self.credentials) if self.credentials else None
        shared = self.model_dump(include={"ca_file", "plain_http", "ae_title", "move_port"})
        return ArchiveSettings(credentials, **shared | more)


class PictureSource(_ArchiveAccess):
    """Names an audited archive from which the site fetches pictures."""

    url: str


class PacsSettings(_ArchiveAccess):
    """Names the PACS that the service catches up with, and may write decisions to."""

    url: Annotated[str, PlainValidator(lambda url: Address.parse(_text(url)).url)] | None = None
    write_back: bool = False
    delay_seconds: Annotated[Number, Field(ge=0, le=86_400)] = 60
    """A decision can be taken back for this long before it is written."""
    new_uid: bool = False
    """With it, an image is replaced under a new UID, which cannot be undone."""
    catch_up: bool = True
    catch_up_hours: Annotated[Hours, PlainValidator(_hours)] = Hours.parse("01:00-05:00")
    modalities: Annotated[Listed[str], AfterValidator(_modalities)] = ()
    rate: Annotated[Number, Field(ge=0.001)] | None = None
    """It limits the catch-up's requests in a second."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.model_fields_set and not self.url and (self.write_back or self.catch_up):
            raise SettingError("it needs the key 'url', spelt as you give it to `sidemark audit`")
        return self


class WebSettings(_WithCertificate):
    """Sets up the review site. With a certificate it speaks only HTTPS."""

    host: Host = LOOPBACK
    port: Port = 8080
    """0 picks a free one."""
    base_url: BaseUrl | None = None
    """People reach the site here: scheme, host and port, with no slash at the end."""
    trusted_proxies: Listed[Network] = ()
    """These reverse proxies end HTTPS, and their X-Forwarded-For is believed."""
    archives: Listed[PictureSource] = ()
    """Any other archive is asked without credentials."""
    viewer_url: ViewerUrl | None = None
    """A case's page links here, with the image's values in place of the placeholders."""
    max_upload_mb: Annotated[Whole, Field(ge=1)] = 128
    idle_minutes: Annotated[Whole, Field(ge=1, le=10_080)] = 30
    session_hours: Annotated[Whole, Field(ge=1, le=720)] = 12

    def public_url(self, port: int) -> str:
        """Give what links start with, given the port that the site really listens on."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return self.base_url or f"{'https' if self.certificate else 'http'}://{host}:{port}"

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if is_loopback(self.host):
            return self
        if not (self.certificate or self.trusted_proxies):
            raise SettingError(
                "a host other than loopback would send passwords and images in the clear: "
                "give certificate, or trusted_proxies if a reverse proxy provides HTTPS"
            )
        if not (self.base_url or "").startswith("https://"):
            raise SettingError("a host other than loopback needs a base_url that starts https://")
        return self


class SsoSettings(_Section):
    """Names the OpenID provider by which people sign in, and the groups that get each role."""

    issuer: Annotated[str, PlainValidator(_issuer)] | None = None
    """None turns single sign-on off."""
    client_id: str = ""
    client_secret: SecretStr | None = None
    ca_file: FilePath | None = None
    """It replaces the public certificate authorities."""
    scopes: Listed[str] = ("profile", "email")
    groups_claim: str = "groups"
    viewers: Listed[str] = ()
    approvers: Listed[str] = ()

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.issuer) != bool(self.client_id.strip()):
            raise SettingError("issuer and client_id go together")
        if self.issuer and not (self.viewers or self.approvers):
            raise SettingError("nobody could sign in: name a group in viewers or approvers")
        return self


class Settings(_Section):
    """Holds all settings. `Settings(db=..., dicom={"port": 0})` reads no file or environment."""

    db: DatabaseAddress = Field(DEFAULT_DATABASE, repr=False)
    """It is a path, or a URL that may hold a password."""
    model: FilePath | None = None
    """This model folder replaces the shipped one."""
    alphabet: Letters = Alphabet.L_R
    workers: Annotated[Whole, Field(ge=1, le=256)] = 2
    """This many processes read images."""
    attribute: Annotated[Attribute, PlainValidator(_attribute)] | None = None
    """Missing sides go into this one. None leaves the choice that the database holds."""
    dicom: DicomSettings = Field(default_factory=DicomSettings)
    hl7: Hl7Settings = Field(default_factory=Hl7Settings)
    forward: ForwardSettings = Field(default_factory=ForwardSettings)
    pacs: PacsSettings = Field(default_factory=PacsSettings)
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    digest: DigestSettings = Field(default_factory=DigestSettings)
    web: WebSettings = Field(default_factory=WebSettings)
    sso: SsoSettings = Field(default_factory=SsoSettings)

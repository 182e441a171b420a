"""Defines and checks everything that `serve` can be told.

A value that would expose patients to the network is refused, whoever builds the settings. No
message repeats a value, which may be a secret in the wrong place.
"""

from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    model_validator,
)

from sidemark.archives.credentials import Credentials
from sidemark.archives.settings import DEFAULT_AE_TITLE, ArchiveSettings, Hours
from sidemark.errors import SettingError
from sidemark.laterality.sides import Alphabet
from sidemark.service.setting_values import (
    LOOPBACK,
    AeTitle,
    ArchiveUrl,
    BaseUrl,
    DailyHours,
    DatabaseAddress,
    DicomAddress,
    FilePath,
    Hl7Field,
    Host,
    Issuer,
    Letters,
    Listed,
    Modalities,
    Network,
    NotifyUrl,
    Number,
    Port,
    SenderRule,
    SideAttribute,
    ViewerUrl,
    Whole,
    is_loopback,
)
from sidemark.store import DEFAULT_DATABASE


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
    accession_field: Hl7Field | None = None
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

    url: ArchiveUrl | None = None
    write_back: bool = False
    delay_seconds: Annotated[Number, Field(ge=0, le=86_400)] = 60
    """A decision can be taken back for this long before it is written."""
    new_uid: bool = False
    """With it, an image is replaced under a new UID, which cannot be undone."""
    catch_up: bool = True
    catch_up_hours: DailyHours = Hours.parse("01:00-05:00")
    modalities: Modalities = ()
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
    viewers_see_patients: bool = False
    """Otherwise only approvers see a case's patient, and the texts that may name them."""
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

    issuer: Issuer | None = None
    """None turns single sign-on off."""
    client_id: str = ""
    client_secret: SecretStr | None = None
    ca_file: FilePath | None = None
    """It replaces the public certificate authorities."""
    scopes: Listed[str] = ("profile", "email")
    groups_claim: str = "groups"
    viewers: Listed[str] = ()
    approvers: Listed[str] = ()
    session_minutes: Annotated[Whole, Field(ge=1, le=43_200)] = 60
    """Groups are read only at sign-in, so a session is kept short."""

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
    attribute: SideAttribute | None = None
    """Missing sides go into this one. None leaves the choice that the database holds."""
    dicom: DicomSettings = Field(default_factory=DicomSettings)
    hl7: Hl7Settings = Field(default_factory=Hl7Settings)
    forward: ForwardSettings = Field(default_factory=ForwardSettings)
    pacs: PacsSettings = Field(default_factory=PacsSettings)
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    digest: DigestSettings = Field(default_factory=DigestSettings)
    web: WebSettings = Field(default_factory=WebSettings)
    sso: SsoSettings = Field(default_factory=SsoSettings)

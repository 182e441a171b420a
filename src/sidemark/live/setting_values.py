"""The kinds of value that settings take, each with its check."""

import json
import logging
import re
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import Annotated, TypeVar

from apprise import Apprise
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, SecretStr

from sidemark.archives.addresses import Address, checked_ae_title
from sidemark.errors import SettingError, StoreError
from sidemark.laterality.alphabets import Alphabet
from sidemark.store.address import parse_address

# Apprise logs URLs and servers' answers, and either can hold a secret.
logging.getLogger("apprise").propagate = False

_BASE_URL = re.compile(r"(https?)://([a-z0-9._-]+|\[[0-9a-f:.]+\])(?::(\d{1,5}))?/?")
_USUAL_PORTS = {"http": 80, "https": 443}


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
    """Spelt as a browser spells an origin."""
    found = _BASE_URL.fullmatch(_text(value).lower())
    if not found or not 0 < (port := int(found[3] or _USUAL_PORTS[found[1]])) < 65536:
        raise SettingError("give https://HOST or https://HOST:PORT, with no path")
    return f"{found[1]}://{found[2]}" + ("" if port == _USUAL_PORTS[found[1]] else f":{port}")


def _notify_url(url: SecretStr) -> SecretStr:
    text = url.get_secret_value().strip()
    if not Apprise.instantiate(text):
        raise SettingError(
            "Apprise does not take this URL. A plain webhook is json://HOST/PATH, or jsons:// "
            "for HTTPS; write characters such as @ / # in a password as %40 %2F %23"
        )
    return SecretStr(text)


def _place(value: object) -> Path:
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
    return _place(text and address) if isinstance(address, Path) else text


def _alphabet(value: object) -> Alphabet:
    if (letters := _text(value).upper()) not in list(Alphabet):
        raise SettingError(f"it must be one of {', '.join(Alphabet)}")
    return Alphabet(letters)


def _list(value: object) -> object:
    """One item needs no brackets. In the environment, several are written as JSON."""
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
DatabasePlace = Annotated[Path | str, PlainValidator(_database)]
DicomAddress = Annotated[Address, PlainValidator(_dicom_address)]
Host = Annotated[str, PlainValidator(_host)]
Letters = Annotated[Alphabet, PlainValidator(_alphabet)]
Network = Annotated[IPv4Network | IPv6Network, PlainValidator(_proxy)]
NotifyUrl = Annotated[SecretStr, AfterValidator(_notify_url)]
Place = Annotated[Path, PlainValidator(_place)]
SenderRule = Annotated[Sender, PlainValidator(_sender)]

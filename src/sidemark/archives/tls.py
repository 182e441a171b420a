"""TLS for DICOM associations: version 1.2 or later, with Python's default ciphers."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sidemark.errors import SettingError


def receiving_context(certificate: Path, key: Path | None, ca_file: Path | None) -> ssl.SSLContext:
    """With a `ca_file`, a sender must show a certificate that it signed."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    _identify(context, certificate, key)
    if ca_file:
        context.verify_mode = ssl.CERT_REQUIRED
        with _loading(ca_file):
            context.load_verify_locations(ca_file)
    return context


def sending_context(
    certificate: Path | None, key: Path | None, ca_file: Path | None
) -> ssl.SSLContext:
    with _loading(ca_file):
        context = ssl.create_default_context(cafile=ca_file)
    if certificate:
        _identify(context, certificate, key)
    return context


def _identify(context: ssl.SSLContext, certificate: Path, key: Path | None) -> None:
    with _loading(f"{certificate} with {key}" if key else certificate):
        context.load_cert_chain(certificate, key, password="")  # a service cannot be asked for one


@contextmanager
def _loading(what: object) -> Iterator[None]:
    try:
        yield
    except ssl.SSLError:
        cause = "it is not PEM, or its key is encrypted or does not fit"
        raise SettingError(f"cannot use {what}: {cause}") from None
    except OSError as error:
        raise SettingError(f"cannot use {what}: {error.strerror}") from None

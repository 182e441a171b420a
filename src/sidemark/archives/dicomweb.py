"""Talks to one archive by QIDO-RS, WADO-RS and STOW-RS, with no proxy and no redirect.

dicomweb-client makes the queries. It parses what it retrieves and encodes again what it stores, so
objects go through the session directly.
"""

import json
import re
import secrets
import ssl
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from email.message import Message
from functools import partial
from typing import Any, TypeVar

import requests
from dicomweb_client import DICOMwebClient
from pydicom import Dataset
from pydicom.datadict import tag_for_keyword

from sidemark.archives.addresses import Address, Reference
from sidemark.archives.credentials import Credentials
from sidemark.archives.protocol import (
    Answer,
    ArchiveError,
    Delivery,
    Level,
    OverloadedError,
    RefusedError,
    Row,
    UnavailableError,
    row_of,
    silence_loggers,
)
from sidemark.archives.settings import ArchiveSettings
from sidemark.archives.tls import why_untrusted
from sidemark.dicom.files import MAX_OBJECT_BYTES
from sidemark.dicom.guards import failing_as
from sidemark.errors import SettingError, UnreadableError

Item = TypeVar("Item")

_TRY_AGAIN = {408, 429, 502, 503, 504}
_GATEWAY_TIMEOUT = 504
_TOKEN_MAY_HAVE_EXPIRED = {401, 403, 302, 303, 307}
"""Gateways answer an expired token with 403 too, or send the caller to sign in."""
_PAUSES_FOR_RENEWAL = (0, 0.1, 1)
"""The file can be empty for a moment, while another program writes the new token."""
_PAGE = 200
"""Azure takes no larger page."""
_DICOM_PARTS = 'multipart/related; type="application/dicom"'
_MORE_RESULTS = re.compile(r"299 .*(additional|maximum|exceed)", re.I)
_NOT_DICOM_JSON = "the answer is not DICOM JSON: check that the URL is the root of DICOMweb"


class DicomWeb:
    def __init__(
        self, address: Address, settings: ArchiveSettings, take_turn: Callable[[], None]
    ) -> None:
        silence_loggers("dicomweb_client", "retrying", "urllib3")
        self._url = address.url
        self._session = _Session(address, settings, take_turn)
        self._client = DICOMwebClient(self._url, self._session, permissive_uid=True)
        self._client.set_http_retry_params(retry=False)

    def find(
        self, level: Level, match: Mapping[str, str], keys: Sequence[str], most: int
    ) -> Answer:
        rows: list[Row] = []
        promised = False
        while len(rows) < most:
            answer = self._page(level, match, keys, len(rows))
            page = answer.rows
            if page and page == rows[: len(page)]:  # it ignores the offset
                break
            rows += page
            if not page:
                return Answer(rows, cut_short=promised or answer.cut_short)
            if len(page) < _PAGE and not answer.cut_short:
                return Answer(rows, cut_short=False)
            promised = answer.cut_short
        return Answer(rows, cut_short=True)

    def page(self, match: Mapping[str, str], keys: Sequence[str], offset: int) -> Answer:
        return self._page(Level.STUDY, match, keys, offset)

    def _page(
        self, level: Level, match: Mapping[str, str], keys: Sequence[str], offset: int
    ) -> Answer:
        filters = dict(match)
        search: Callable[..., object] = self._client.search_for_studies
        if level is Level.SERIES:
            search = partial(self._client.search_for_series, filters.pop("StudyInstanceUID"))
        elif level is Level.IMAGE:
            parents = filters.pop("StudyInstanceUID", None), filters.pop("SeriesInstanceUID", None)
            search = partial(self._client.search_for_instances, *parents)
        search = partial(search, fields=list(map(_tag, keys)), search_filters=filters, limit=_PAGE)
        rows = _rows(partial(search, offset=offset or None), keys)
        return Answer(rows, cut_short=bool(_MORE_RESULTS.search(self._session.last_warning)))

    def headers(self, study_uid: str, keys: Sequence[str]) -> list[Row]:
        return _rows(partial(self._client.retrieve_study_metadata, study_uid), keys)

    def attributes(
        self, study_uid: str, series_uid: str | None, keys: Sequence[str]
    ) -> list[Dataset]:
        metadata = partial(self._client.retrieve_study_metadata, study_uid)
        if series_uid:
            metadata = partial(self._client.retrieve_series_metadata, study_uid, series_uid)
        return _each(metadata, partial(_attributes, keys=keys))

    def retrieve(self, reference: Reference) -> Delivery:
        # Without the star, an archive transcodes to Explicit VR Little Endian.
        accept = {"Accept": f"{_DICOM_PARTS}; transfer-syntax=*"}
        accept["Accept-Encoding"] = "identity"  # gzip would cost the archive ten times the work
        response = self._session.get(reference.location(self._url), headers=accept)
        return Delivery(_parts(response.headers.get("Content-Type", ""), response.content))

    def store(self, content: bytes, reference: Reference, transfer_syntax: str) -> None:
        boundary = secrets.token_hex(16)
        opening = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n"
        response = self._session.post(
            f"{self._url}/studies",
            data=b"".join((opening.encode(), content, f"\r\n--{boundary}--\r\n".encode())),
            headers={
                "Content-Type": f"{_DICOM_PARTS}; boundary={boundary}",
                "Accept": "application/dicom+json",
            },
        )
        try:
            receipt = json.loads(response.content)
            failed, stored = (
                receipt.get(_tag(keyword), {}).get("Value") or []
                for keyword in ("FailedSOPSequence", "ReferencedSOPSequence")
            )
            named = [_row(each, ["ReferencedSOPInstanceUID"]) for each in stored]
        except (ValueError, AttributeError, TypeError):
            raise RefusedError("the archive's answer does not say that it was stored") from None
        if failed or [row.get("ReferencedSOPInstanceUID") for row in named] != [reference.sop_uid]:
            raise RefusedError("the archive did not list it as stored")

    def interrupt(self) -> None:
        self._session.interrupted = True

    def close(self) -> None:
        self._session.close()


class _Session(requests.Session):
    """Gives only whole, successful responses. The libraries' own errors would quote the URL."""

    def __init__(
        self, address: Address, settings: ArchiveSettings, take_turn: Callable[[], None]
    ) -> None:
        super().__init__()
        in_the_clear = address.scheme == "http" and not address.is_this_machine
        if settings.credentials and in_the_clear and not settings.plain_http:
            raise SettingError(
                "credentials would cross the network unencrypted: use https, or give --plain-http"
            )
        self.trust_env = False
        self.verify = _checked_authorities(str(settings.ca_file)) if settings.ca_file else True
        self.last_warning, self.interrupted, self._answered = "", False, False
        self._settings, self._take_turn = settings, take_turn

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        request.headers.pop("Host", None)  # dicomweb-client's lacks the port
        request.url = str(request.url).replace("%2A", "*")  # Orthanc takes no escaped wildcard
        if "dicom+json" in request.headers["Accept"]:  # Orthanc logs an error for a list of types
            request.headers["Accept"] = "application/dicom+json"
        response = self._exchange(request)
        if response.status_code in _TOKEN_MAY_HAVE_EXPIRED and self._renew_credentials():
            response = self._exchange(request)
        self.last_warning = response.headers.get("Warning", "")
        _check_status(response, bool(self._settings.credentials))
        return response

    def _exchange(self, request: requests.PreparedRequest) -> requests.Response:
        self._take_turn()
        if credentials := self._settings.credentials:
            request.headers["Authorization"] = credentials.authorization()
        # The adapter, unlike the session, knows nothing of redirects.
        adapter, timeout = self.get_adapter(str(request.url)), self._settings.timeout
        reused, self._answered = self._answered, False
        try:
            with adapter.send(request, True, timeout, self.verify) as response:
                self._answered = True
                response._content = self._body(response)
        except requests.RequestException as error:
            if reused and not self._answered and _was_hung_up(error):
                return self._exchange(request)  # it closed the idle connection just as we asked
            if untrusted := why_untrusted(error, self._settings.ca_file, "--ca-file"):
                raise ArchiveError(untrusted) from None
            if isinstance(error, requests.Timeout):
                kind = (
                    OverloadedError if isinstance(error, requests.ReadTimeout) else UnavailableError
                )
                raise kind(f"the archive was silent for {timeout:g} seconds") from None
            if isinstance(error, requests.exceptions.SSLError):
                raise UnavailableError("the TLS connection to the archive failed") from None
            raise UnavailableError("the archive cannot be reached, or broke off") from None
        return response

    def _body(self, response: requests.Response) -> bytes:
        chunks, size = [], 0
        for chunk in response.iter_content(1 << 20):
            size += len(chunk)
            if size > MAX_OBJECT_BYTES:
                raise RefusedError(f"the archive's answer is over {MAX_OBJECT_BYTES // 10**6} MB")
            if self.interrupted:
                raise UnavailableError("the transfer was broken off")
            chunks.append(chunk)
        return b"".join(chunks)

    def _renew_credentials(self) -> bool:
        old = self._settings.credentials
        if old and old.file and old.file.is_file():
            for pause in _PAUSES_FOR_RENEWAL:
                time.sleep(pause)
                with suppress(SettingError):
                    renewed = Credentials.from_file(old.file)
                    self._settings = replace(self._settings, credentials=renewed)
                    break
        return self._settings.credentials != old


def _checked_authorities(path: str) -> str:
    try:
        ssl.create_default_context(cafile=path)
    except ssl.SSLError:
        raise SettingError(f"the CA file {path} holds no certificate in PEM form") from None
    except OSError as error:
        raise SettingError(f"cannot read the CA file {path}: {error.strerror}") from None
    return path


def _was_hung_up(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, ConnectionResetError | BrokenPipeError) or _was_hung_up(error.__context__)
    )


def _check_status(response: requests.Response, with_credentials: bool) -> None:
    status = response.status_code
    if status in _TRY_AGAIN:
        asked = response.headers.get("Retry-After", "")
        wait = float(asked) if asked.isdecimal() else 0
        kind = OverloadedError if status == _GATEWAY_TIMEOUT else UnavailableError
        raise kind(f"the archive is busy or down (HTTP {status})", wait)
    if status == 401 and with_credentials:
        raise ArchiveError("the archive does not accept the credentials (HTTP 401)")
    if status == 401:
        raise ArchiveError(
            "the archive asks for credentials (HTTP 401): give --credentials FILE, or set "
            "SIDEMARK_USERNAME and SIDEMARK_PASSWORD, or SIDEMARK_TOKEN"
        )
    if 300 <= status < 400:
        raise RefusedError(f"the archive redirects (HTTP {status}), and no redirect is followed")
    if status >= 400:
        raise RefusedError(f"the archive answered HTTP {status}")


def _tag(keyword: str) -> str:
    return f"{tag_for_keyword(keyword):08X}"


def _each(request: Callable[[], Any], read: Callable[[Any], Item]) -> list[Item]:
    try:
        return [read(match) for match in request()]
    except (ValueError, AttributeError, TypeError, RecursionError):
        raise ArchiveError(_NOT_DICOM_JSON) from None


def _rows(request: Callable[[], Any], keys: Sequence[str]) -> list[Row]:
    return _each(request, partial(_row, keys=keys))


def _row(match: Mapping[str, Any], keys: Sequence[str]) -> Row:
    def texts(keyword: str) -> list[str]:
        values = (match.get(_tag(keyword)) or {}).get("Value") or []
        return [text for v in values if v is not None and (text := str(v).strip(" \0"))]

    return row_of((keyword, texts(keyword)) for keyword in keys)


def _attributes(match: Mapping[str, Any], keys: Sequence[str]) -> Dataset:
    """Give an empty data set if a value that is wanted was left out of the metadata."""
    wanted = json.dumps({tag: match[tag] for tag in map(_tag, keys) if tag in match})
    with suppress(UnreadableError), failing_as("it is not DICOM JSON"):
        if "BulkDataURI" not in wanted and "InlineBinary" not in wanted:
            return Dataset.from_json(wanted)
    return Dataset()


def _parts(content_type: str, body: bytes) -> list[bytes]:
    header = Message()
    header["Content-Type"] = content_type
    if header.get_content_type() == "application/dicom":
        return [body]
    if not (boundary := header.get_boundary()):
        raise RefusedError("the archive answered with something other than DICOM")
    # By offsets, since every split would copy the whole image.
    edge, parts = b"\r\n--" + boundary.encode(), []
    at = len(edge) - 2 if body.startswith(edge[2:]) else body.find(edge) + len(edge)
    while (end := body.find(edge, at)) >= 0:
        start = body.find(b"\r\n\r\n", at, end)
        parts.append(body[start + 4 : end] if start >= 0 else b"")
        at = end + len(edge)
    if not body.startswith(b"--", at):
        raise RefusedError("the archive's answer was cut short")
    return parts

"""Listing, retrieving and storing single objects: what a repair builds on."""

import io
import logging
import socket
from dataclasses import replace
from pathlib import Path

import imagecodecs
import pytest
from archive_samples import chest
from orthanc import WAYS, Orthanc, encoded
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate
from pynetdicom import AE

from sidemark.archives.addresses import Reference
from sidemark.archives.folder import temporary_copy
from sidemark.archives.protocol import ArchiveError, RefusedError
from sidemark.archives.remote import Retrieved, open_archive

ENCODERS = {
    uid.JPEGBaseline8Bit: imagecodecs.jpeg8_encode,
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="j2k"),
}
SYNTAXES = [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.RLELossless, *ENCODERS]


def in_syntax(syntax, **attributes):
    ds = chest(syntax, **attributes)
    if syntax == uid.RLELossless:
        ds.compress(syntax, generate_instance_uid=False)
    elif syntax in ENCODERS:
        ds.PixelData = encapsulate([ENCODERS[syntax](ds.pixel_array)])
        ds["PixelData"].VR = "OB"
    ds.file_meta.TransferSyntaxUID = syntax
    return ds


def reference(ds):
    return Reference(ds.StudyInstanceUID, ds.SeriesInstanceUID, ds.SOPInstanceUID, ds.SOPClassUID)


def digest(content):
    return Retrieved(content, "").digest


@pytest.mark.parametrize("way", WAYS)
def test_an_object_goes_in_and_comes_out_unchanged_in_its_own_syntax(pacs, way):
    with open_archive(pacs.url(way), pacs.settings(way)) as archive:
        for syntax in SYNTAXES:
            ds = in_syntax(syntax)
            archive.store(encoded(ds))
            kept = pacs.stored(ds.SOPInstanceUID)
            assert dcmread(io.BytesIO(kept)).file_meta.TransferSyntaxUID == syntax
            (instance,) = archive.contents(ds.StudyInstanceUID).instances
            copy = archive.retrieve(instance)
            assert (copy.transfer_syntax, copy.digest) == (syntax, digest(kept))
            assert not copy.may_be_transcoded
            if way == "dicomweb":
                assert copy.content == kept == encoded(ds)
            assert dcmread(io.BytesIO(copy.content)) == dcmread(io.BytesIO(encoded(ds)))


@pytest.mark.parametrize("way", WAYS)
def test_unusual_classes_are_retrieved_and_absent_objects_are_refused(pacs, way):
    kinds = [uid.CTImageStorage, uid.MRImageStorage, uid.ColorSoftcopyPresentationStateStorage]
    objects = [chest("mixed", n, SOPClassUID=kind) for n, kind in enumerate(kinds)]
    pacs.add(*objects)
    with open_archive(pacs.url(way), pacs.settings(way)) as archive:
        for ds in objects:
            assert dcmread(io.BytesIO(archive.retrieve(reference(ds)).content)) == ds
        absent = archive.contents("1.2.3")
        assert (absent.instances, absent.gap) == ([], None)
        for wrong in ({"sop_uid": "1.2.3"}, {"series_uid": "1.2.3"}):
            with pytest.raises(RefusedError):
                archive.retrieve(replace(reference(objects[0]), **wrong))


def test_a_transcoded_copy_is_not_passed_off_as_the_original(tmp_path):
    ds = in_syntax(uid.JPEGLSLossless)
    with Orthanc(tmp_path, AcceptedTransferSyntaxes=[uid.ExplicitVRLittleEndian]) as server:
        server.add(ds)
        with open_archive(server.url("c-get"), server.settings()) as archive:
            copy = archive.retrieve(reference(ds))
            assert copy.transfer_syntax == uid.ExplicitVRLittleEndian
            assert copy.may_be_transcoded
            with pytest.raises(RefusedError, match=r"does not take .* its transfer syntax"):
                archive.store(encoded(ds))


def test_a_listing_that_names_the_stored_syntax_decides(pacs):
    pacs.add(ds := chest())
    with open_archive(pacs.url()) as archive:
        (instance,) = archive.contents(ds.StudyInstanceUID).instances
        instance.listed["AvailableTransferSyntaxUID"] = uid.JPEG2000
        assert archive.retrieve(instance).may_be_transcoded


@pytest.mark.parametrize("way", ["dicomweb", "c-get"])
def test_a_file_that_contradicts_itself_is_not_stored(pacs, way):
    ds = chest()
    other = ds.SOPInstanceUID[:-3] + "999"
    renamed = encoded(ds).replace(ds.SOPInstanceUID.encode(), other.encode(), 1)
    with open_archive(pacs.url(way), pacs.settings(way)) as archive:
        for content in (renamed, b"not DICOM"):
            with pytest.raises(RefusedError):
                archive.store(content)
    assert pacs.call("GET", "/instances").json() == []


def test_the_c_move_port_refuses_what_was_not_asked_for(pacs):
    pacs.add(ds := chest())
    with open_archive(pacs.url("c-move"), pacs.settings("c-move")) as archive:
        archive.retrieve(reference(ds))
        sender = AE()
        sender.add_requested_context(ds.SOPClassUID, uid.ExplicitVRLittleEndian)
        association = sender.associate("127.0.0.1", pacs.move_port)
        assert association.send_c_store(chest("unasked")).Status == 0x0124
        association.release()
    with (
        socket.create_server(("127.0.0.1", pacs.move_port)),
        open_archive(pacs.url("c-move"), pacs.settings("c-move")) as second,
        pytest.raises(ArchiveError, match=f"cannot listen on port {pacs.move_port}"),
    ):
        second.retrieve(reference(ds))


def test_an_unknown_ae_title_is_explained(pacs):
    with (
        open_archive(pacs.url("c-get"), pacs.settings(ae_title="STRANGER")) as archive,
        pytest.raises(ArchiveError, match="AE title"),
    ):
        archive.check()


@pytest.mark.parametrize("way", WAYS)
def test_nothing_reaches_the_log(pacs, way, caplog):
    caplog.set_level(logging.DEBUG)
    ds = chest()
    content = encoded(ds)
    with open_archive(pacs.url(way), pacs.settings(way)) as archive:
        caplog.clear()
        archive.store(content)
        archive.retrieve(archive.contents(ds.StudyInstanceUID).instances[0])
    assert caplog.text == ""


def test_a_temporary_copy_is_private_and_in_no_folder(open_umask):
    with temporary_copy(b"pixels") as path:
        assert path.read_bytes() == b"pixels"
        assert (path.stat().st_mode & 0o777, path.stat().st_nlink) == (0o600, 0)


def test_the_test_server_listens_on_loopback_only(pacs):
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    listening = {each[1] for each in sockets if each[3] == "0A"}
    for port in (pacs.http_port, pacs.dicom_port):
        assert [at for at in listening if at.endswith(f":{port:04X}")] == [f"0100007F:{port:04X}"]

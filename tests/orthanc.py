"""A real Orthanc for tests, which listens on this machine's loopback address only.

Orthanc 1.10 has no setting for its address and binds every interface. A network namespace would
hide it from the tests too, and containers often forbid one. So its `bind` is wrapped instead.
"""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import pytest
import requests

PROGRAM = Path("/usr/sbin/Orthanc")
PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
WAYS = ("dicomweb", "c-get", "c-move")

_LOOPBACK_ONLY = """
#include <dlfcn.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/prctl.h>

__attribute__((constructor)) static void end_with_the_tests(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

int bind(int socket, const struct sockaddr *address, socklen_t length) {
    int (*next)(int, const void *, socklen_t) = dlsym(RTLD_NEXT, "bind");
    if (address->sa_family == AF_INET6) return -1;
    if (address->sa_family != AF_INET) return next(socket, address, length);
    struct sockaddr_in local = *(const struct sockaddr_in *)address;
    local.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return next(socket, &local, sizeof local);
}
"""
_WHERE_IT_BINDS = "import socket; s = socket.socket(); s.bind(('', 0)); print(s.getsockname()[0])"


@cache
def _loopback_only():
    """A folder with the wrapper, which is seen to work before any server relies on it."""
    folder = tempfile.TemporaryDirectory()
    library = f"{folder.name}/loopback.so"
    build = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(build, input=_LOOPBACK_ONLY, text=True, check=True)
    trial = [sys.executable, "-c", _WHERE_IT_BINDS]
    assert (
        subprocess.check_output(trial, env=os.environ | {"LD_PRELOAD": library}) == b"127.0.0.1\n"
    )
    return folder, library


# Below those that the system hands out, so that no connection takes one before its server starts.
_FIRST_PORT = 10_000 + 1000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 20)
_PORTS = cycle(range(_FIRST_PORT, _FIRST_PORT + 1000))


def free_ports(count):
    return list(islice(filter(_is_free, _PORTS), count))


def _is_free(port):
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


class Orthanc:
    """`with Orthanc(folder, OverwriteInstances=True) as server`. Its images outlast a restart."""

    def __init__(self, folder, **settings):
        for package, present in {
            "orthanc": PROGRAM.exists(),
            "orthanc-dicomweb": PLUGIN.exists(),
            "gcc": shutil.which("gcc"),
            "libc6-dev": Path("/usr/include/dlfcn.h").exists(),
        }.items():
            if not present:
                pytest.skip(f"needs the Debian package {package}")
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.http_port, self.dicom_port, self.move_port = free_ports(3)
        self.rest = requests.Session()
        self.rest.trust_env = False
        self._settings, self._process = settings, None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.rest.close()

    @property
    def base(self):
        return f"http://127.0.0.1:{self.http_port}"

    def url(self, way="dicomweb"):
        if way == "dicomweb":
            return f"{self.base}/dicom-web"
        return f"dicom://ORTHANC@127.0.0.1:{self.dicom_port}"

    def settings(self, way="dicomweb", **more):
        """Sidemark's, for reaching this server in one of the `WAYS`."""
        from sidemark.archives.settings import ArchiveSettings

        port = self.move_port if way == "c-move" else None
        return ArchiveSettings(**{"move_port": port, "retries": 0} | more)

    def start(self, **changes):
        """Returns once it answers. `changes` to its settings last, and None unsets one.

        It ends with this thread.
        """
        self._settings |= changes
        configuration = {
            "StorageDirectory": str(self.folder),
            "HttpPort": self.http_port,
            "DicomPort": self.dicom_port,
            "DicomModalities": {"sidemark": ["SIDEMARK", "127.0.0.1", self.move_port]},
            "RemoteAccessAllowed": False,
            "SyncStorageArea": False,
            "HttpThreadsCount": 8,
            "Plugins": [str(PLUGIN)],
            "DicomWeb": {"Enable": True},
        } | self._settings
        file, log = self.folder / "orthanc.json", self.folder / "orthanc.log"
        file.write_text(json.dumps({k: v for k, v in configuration.items() if v is not None}))
        environment = os.environ | {"LD_PRELOAD": _loopback_only()[1], "TCP_NODELAY": "1"}
        with log.open("wb") as output:
            self._process = subprocess.Popen([PROGRAM, file], stderr=output, env=environment)
        while b"Orthanc has started" not in log.read_bytes():
            try:
                self._process.wait(0.02)
            except subprocess.TimeoutExpired:
                continue
            pytest.fail(f"Orthanc did not start:\n{log.read_text()}")

    def stop(self):
        """In good order, which takes it some seconds."""
        self._process.terminate()
        self._process.wait()

    def kill(self):
        self._process.kill()
        self._process.wait()

    def restart(self, **changes):
        self.kill()
        self.start(**changes)

    def call(self, method, path, **options):
        """Orthanc's own REST interface, which is independent of the code under test."""
        response = self.rest.request(method, self.base + path, timeout=60, **options)
        response.raise_for_status()
        return response

    def add(self, *objects):
        """Each a dataset, or a file's bytes."""
        for each in objects:
            self.call("POST", "/instances", data=each if isinstance(each, bytes) else encoded(each))

    def stored(self, sop_instance_uid):
        """The bytes of the file that it keeps."""
        return self.call("GET", f"/instances/{self._id(sop_instance_uid)}/file").content

    def objects(self):
        """Every file that it keeps, by SOP Instance UID."""
        listed = self.call("GET", "/instances?expand").json()
        uids = (each["MainDicomTags"]["SOPInstanceUID"] for each in listed)
        return {uid: self.stored(uid) for uid in uids}

    def remove(self, sop_instance_uid):
        self.call("DELETE", f"/instances/{self._id(sop_instance_uid)}")

    def empty(self):
        for patient in self.call("GET", "/patients").json():
            self.call("DELETE", f"/patients/{patient}")

    def _id(self, sop_instance_uid):
        (found,) = self.call("POST", "/tools/lookup", data=sop_instance_uid).json()
        return found["ID"]


def encoded(ds):
    ds.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()

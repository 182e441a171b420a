"""Debian's PostgreSQL on loopback, with a temporary data folder and a locale that sorts words."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pytest
from orthanc import free_ports

PASSWORD = "SECRET/pass@word"
ENCODED = "SECRET%2Fpass%40word"

on_both_databases = pytest.mark.parametrize("db", ["sqlite", "postgres"], indirect=True)


class Postgres:
    def __enter__(self):
        if not (found := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))):
            pytest.skip("PostgreSQL is not installed (Debian package postgresql)")
        self._programs, self._databases = found[-1].parent, []
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._folder = Path(tempfile.mkdtemp(prefix="sidemark-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        made = "data -U admin --auth-local trust --auth-host scram-sha-256 --no-sync -E UTF8"
        locale = "--locale C --locale-provider icu --icu-locale en"
        command = [self._programs / "initdb", *made.split(), *locale.split()]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, capture_output=True)
        (self.port,) = free_ports(1)
        self.start()
        self.administer(f"CREATE ROLE sidemark LOGIN PASSWORD '{PASSWORD}'")
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        place = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", self._folder]
        log = self._folder / "log"
        with log.open("w") as stream:
            self._server = subprocess.Popen(
                [self._programs / "postgres", *place, "-F"],
                cwd=self._folder,
                user=self._user,
                stderr=stream,
            )
        while "ready to accept connections" not in log.read_text():
            assert self._server.poll() is None, log.read_text()
            time.sleep(0.02)

    def stop(self):
        self._server.send_signal(signal.SIGINT)
        self._server.wait()

    def administer(self, statement):
        place = {"host": str(self._folder), "port": self.port, "dbname": "postgres"}
        with psycopg.connect(user="admin", autocommit=True, **place) as connection:
            connection.execute(statement)

    def drop_databases(self):
        """Their many files are quick to delete only until they reach the disk."""
        while self._databases:
            self.administer(f"DROP DATABASE {self._databases.pop()} WITH (FORCE)")

    def stored_bytes(self):
        """Of every table and index, once all is on disk."""
        self.administer("CHECKPOINT")
        return (file.read_bytes() for file in self._folder.glob("data/base/*/*"))

    def new_database(self, options=""):
        """The URL of an empty one, for an owner who has no other privilege."""
        self._databases.append(name := f"findings{len(self._databases)}")
        self.administer(f"CREATE DATABASE {name} OWNER sidemark {options}")
        return f"postgresql://sidemark:{ENCODED}@127.0.0.1:{self.port}/{name}"

"""A throwaway PostgreSQL cluster on a free loopback port. No running server is ever used."""

import glob
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

PASSWORD = "dummy-pass-4f9a"


def binaries():
    """The folder of Debian's server programs, if they are installed."""
    found = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
    return Path(found[-1]).parent if found else None


class Cluster:
    def __init__(self, durable=False):
        self.folder = Path(tempfile.mkdtemp(prefix="handrail-postgres-", dir="/tmp"))
        self.settings = ["-c", f"fsync={'on' if durable else 'off'}", "-c", "shared_buffers=16MB"]
        self.process = None
        self.options = {"env": {"LC_ALL": "C"}, "cwd": self.folder, "stdout": subprocess.DEVNULL}
        (self.folder / "password").write_text(PASSWORD)
        if os.getuid() == 0:  # The server refuses to run as root.
            self.options |= {"user": "postgres", "group": "postgres", "extra_groups": []}
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, "postgres")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def __enter__(self):
        flags = ["-Ddata", "-Uhandrail", "-Apassword", "--pwfile=password", "-EUTF8", "--no-sync"]
        subprocess.run([binaries() / "initdb", *flags], check=True, **self.options)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database):
        return f"postgresql://handrail:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty store. A schema is far quicker to make than a database."""
        name = f"t{secrets.token_hex(6)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url('postgres')}?options=-csearch_path%3D{name}"

    def start(self):
        if self.process:
            return None
        flags = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", *self.settings]
        self.process = subprocess.Popen(
            [binaries() / "postgres", *flags], stderr=subprocess.DEVNULL, **self.options
        )
        while self.process.poll() is None:
            try:
                return psycopg.connect(self.url("postgres")).close()
            except psycopg.OperationalError:
                time.sleep(0.05)
        raise RuntimeError("PostgreSQL did not start")

    def stop(self):
        if self.process:
            self.process.send_signal(signal.SIGINT)
            self.process.wait()
            self.process = None

"""A temporary PostgreSQL cluster on loopback."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import psycopg
import pytest

from tests.promises.helpers import apply_to_processes

OWNER = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root


class Cluster:
    def __init__(self, bin_directory, directory):
        self._bin_directory, self._directory = bin_directory, directory
        self._run_program(
            "initdb", "--username=postgres", "--auth=trust", "--no-sync", "--encoding=UTF8"
        )
        self._port = find_free_port()
        self._server_url = f"postgresql://postgres@127.0.0.1:{self._port}"
        self.url = f"{self._server_url}/askless"

    def start(self):
        """Start with fsync off, which is safe because tests crash only the server."""
        options = f"-p {self._port} -h 127.0.0.1 -k '' -c fsync=off"
        self._run_program(
            "pg_ctl", "start", "--timeout=300", "--log=server.log", "--options", options
        )

    def crash(self):
        """Stop without a checkpoint, so that the next start recovers from the write-ahead log."""
        if self._pid_file.exists():
            self._run_program("pg_ctl", "stop", "--timeout=300", "--mode=immediate")

    def reset_database(self):
        """Start the server if it is stopped, and recreate an empty database."""
        if not self._pid_file.exists():
            self.start()
        self.execute("DROP DATABASE IF EXISTS askless WITH (FORCE)", "CREATE DATABASE askless")

    def execute(self, *statements):
        with psycopg.connect(f"{self._server_url}/postgres", autocommit=True) as connection:
            for statement in statements:
                connection.execute(statement)

    @contextmanager
    def suspend_processes(self):
        """Simulate a hung server, whose sockets stay open but never reply."""
        postmaster = psutil.Process(int(self._pid_file.read_text().split()[0]))
        postmaster.suspend()
        processes = [postmaster, *postmaster.children()]
        try:
            apply_to_processes(processes, psutil.Process.suspend)
            yield
        finally:
            apply_to_processes(processes, psutil.Process.resume)

    @property
    def _pid_file(self):
        return self._directory / "data" / "postmaster.pid"

    def _run_program(self, program, *arguments):
        command = [self._bin_directory / program, "--pgdata", "data", *arguments]
        subprocess.run(
            command, cwd=self._directory, user=OWNER, check=True, stdout=subprocess.DEVNULL
        )


@contextmanager
def create_temporary_cluster():
    initdb_paths = [
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")),
        shutil.which("initdb"),
    ]
    if not any(initdb_paths):
        pytest.skip("PostgreSQL's server is not installed")
    with TemporaryDirectory() as directory:
        if OWNER:
            shutil.chown(directory, OWNER)
        cluster = Cluster(Path(next(filter(None, initdb_paths))).parent, Path(directory))
        try:
            yield cluster
        finally:
            cluster.crash()


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]

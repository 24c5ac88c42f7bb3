"""Temporal's development server, on loopback. It comes from PATH and is never downloaded."""

import os
import shutil
import signal
import socket
import subprocess

import mart
import pytest
from authoring import edit

from ferrule import host


def write_unhurried_mart(root):
    """Its jobs are estimated again only as they are polled, so that a pause is one timer."""
    jobs = mart.write_project(root) / "connectors/mart/endpoints/jobs/endpoint.py"
    edit(jobs, "update_estimate_every_ms=20", "update_estimate_every_ms=10**6")
    host.Catalog(root).providers()
    return root


class TemporalServer:
    """With `file` it keeps its workflows there, so that it can be killed and started again."""

    def __init__(self, file=None, namespaces=()):
        if not (program := shutil.which("temporal")):
            stop = pytest.fail if "CI" in os.environ else pytest.skip
            stop("`temporal` is not on PATH: install temporalio-cli from conda-forge")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self._command = [program, "server", "start-dev", "--headless", "--log-level", "error"]
        self._command += ["--ip", "127.0.0.1", "--port", str(self.port)]
        self._command += [f"--namespace={name}" for name in namespaces]
        # Otherwise it asks its makers for news of releases.
        self._command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
        if file:
            self._command += ["--db-filename", str(file), "--sqlite-pragma", "synchronous=off"]

    def start(self):
        self._process = subprocess.Popen(
            self._command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        assert any(f":{self.port}" in line for line in self._process.stdout)

    def freeze(self):
        """Its connections stay open, and nothing answers."""
        self._process.send_signal(signal.SIGSTOP)

    def kill(self):
        self._process.kill()
        self._process.communicate()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exc_info):
        self.kill()

"""A real Ray cluster on this machine, whose nodes cannot see the coordinator's files."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.namespaces import OWN_PROCESSES, has_only_loopback
from tests.support.project import wait_for

# Given 127.0.0.1, Ray would look for a route to the internet in order to find a better address.
ADDRESS = "127.0.0.11:6379"
SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": "0123456789abcdef" * 4,
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
    # A lost node is noticed in about two seconds, and not in half a minute.
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "400",
    "RAY_health_check_failure_threshold": "5",
}
# The monitor is the autoscaler, and these nodes are started by hand.
HEAD = ["--head", "--port=6379", "--include-dashboard=false", "--no-monitor"]


class Cluster:
    """Each node has one CPU, its own environment, and an empty folder in place of `hidden`."""

    def __init__(self, hidden, *environments):
        assert has_only_loopback(), "Ray runs only in a network namespace that has nothing but loopback"
        self._hidden, self._environments, self.nodes = hidden, environments, []
        self.env = {**SETTINGS, "RAY_ADDRESS": ADDRESS}

    def __enter__(self):
        # Ray's sockets need a short path.
        self._folder = tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)
        for number, environment in enumerate(self._environments, 1):
            self._start(number, environment)
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.terminate()
        self._folder.cleanup()

    def _start(self, number, environment):
        role = [*HEAD, f"--temp-dir={self._folder.name}"] if number == 1 else [f"--address={ADDRESS}"]
        ray = [Path(sys.executable).with_name("ray"), "start", "--block", "--disable-usage-stats", *role]
        ray += ["--num-cpus=1", f"--node-ip-address=127.0.0.1{number}", f"--object-store-memory={100 << 20}"]
        ray += [f"--min-worker-port={number}1000", f"--max-worker-port={number}1999"]
        hide = ["unshare", "-m", "sh", "-c", f'mount -t tmpfs none {shlex.quote(str(self._hidden))} && exec "$@"', "sh"]
        # The coordinator attaches to the first node, so that one shares its process numbers.
        command = [*OWN_PROCESSES * (number > 1), *hide, *ray]
        log = Path(self._folder.name, f"node{number}.log")
        with log.open("w") as output:
            env = {**os.environ, **SETTINGS, "PYTHONUNBUFFERED": "1", **environment}
            node = subprocess.Popen(command, cwd="/", env=env, stdout=output, stderr=output)
        self.nodes.append(node)
        wait_for(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.namespaces import OWN_PROCESSES, UNSHARE, has_namespaces
from tests.support.requirements import missing


@pytest.mark.parametrize("scenarios", ["on_two_nodes.py", "on_own_ray.py"])
def test_ray_in_a_namespace_that_has_only_loopback(scenarios, tmp_path):
    if not has_namespaces(*OWN_PROCESSES):
        missing("Ray is tested only inside Linux namespaces, and `unshare` gives none here")
    inner = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/t"]
    ended = subprocess.run(
        [*UNSHARE, *OWN_PROCESSES, *inner, Path(__file__).with_name(scenarios)],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert " passed" in ended.stdout

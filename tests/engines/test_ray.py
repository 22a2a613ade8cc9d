from pathlib import Path

import pytest

from tests.support.commands import FEW_COMMANDS
from tests.support.namespaces import pass_with_only_loopback


@pytest.mark.parametrize("scenarios", ["on_two_nodes.py", "on_own_ray.py"])
def test_ray_in_a_namespace_that_has_only_loopback(scenarios, tmp_path):
    pass_with_only_loopback(Path(__file__).with_name(scenarios), tmp_path, {FEW_COMMANDS: "1"})

"""The clouds' libraries and Ollama call out if they can, so their tests run in a namespace that has only loopback."""

import shutil
from pathlib import Path

from tests.support.commands import FEW_COMMANDS
from tests.support.llama import small_model_file
from tests.support.namespaces import pass_with_only_loopback
from tests.support.requirements import missing


def test_a_real_ollama(tmp_path):
    if not shutil.which("ollama"):
        missing("`ollama` is not on PATH")
    env = {"GGUF": str(small_model_file()), FEW_COMMANDS: "1"}
    pass_with_only_loopback(Path(__file__).with_name("on_ollama.py"), tmp_path, env)


def test_the_clouds_clients(tmp_path):
    pass_with_only_loopback(Path(__file__).with_name("on_clouds.py"), tmp_path)

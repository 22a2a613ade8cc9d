import pytest

from orchestrator.process.output import SHOWN_CHARACTERS
from tests.isolation.helpers import KEY, shell


def test_success(tmp_path):
    result = shell("echo; echo out; echo err >&2; echo", tmp_path)
    assert (result.ok, result.code, result.output, result.failure) == (True, 0, "out\nerr", "")


@pytest.mark.parametrize(
    ("command", "failure"),
    [("echo bad; exit 3", "exited with 3:\nbad"), ("! true", "exited with 1"), ("kill -9 $$", "was killed by SIGKILL")],
)
def test_failure(command, failure, tmp_path):
    assert shell(command, tmp_path).failure == failure


def test_a_timeout_is_named(tmp_path):
    result = shell("sleep 60", tmp_path, timeout=0.05)
    assert (result.ok, result.code) == (False, None)
    assert "ran past its 0.05 s limit" in result.failure


def test_a_missing_folder_is_a_failure(tmp_path):
    assert "No such file" in shell("true", tmp_path / "gone").failure


def test_input_and_captured_output_are_whole(tmp_path):
    data = bytes(range(256)) * 4000
    assert shell("echo warning >&2; cat", tmp_path, stdin=data, capture=True).stdout == data
    assert shell("true", tmp_path, stdin=data).ok
    assert shell("cat", tmp_path).ok


def test_endless_captured_output_is_stopped(tmp_path):
    assert "printed more than 64 MB" in shell("cat /dev/zero", tmp_path, capture=True).failure


@pytest.mark.parametrize("lines", [2000, 200_000])
def test_long_output_keeps_its_start_and_end(lines, tmp_path):
    output = shell(f"seq {lines}", tmp_path).output
    assert len(output) <= SHOWN_CHARACTERS
    assert output.startswith("1\n2\n") and output.endswith(f"\n{lines}") and "left out" in output


def test_output_is_plain_text(tmp_path):
    assert shell(r"printf '\033[31mred\033[0m\r\n\033]0;title\007caf\351\000'", tmp_path).output == "red\ncaf\ufffd"


def test_output_does_not_name_the_folder_it_ran_in(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.mkdir()
    link.symlink_to(real)
    output = shell(f"pwd -P; echo \"at $(pwd -P)/a.py:1\" '{link}/b.py' '{real}2'", link).output
    assert output == f".\nat a.py:1 b.py {real}2"


def test_keys_reach_neither_the_command_nor_its_output(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("HEADER", f"Bearer {KEY}")
    monkeypatch.setenv("ORDINARY", "kept")
    environment = shell("env", tmp_path, capture=True, env={"EXTRA": "given"}).stdout.decode()
    assert "ORDINARY=kept" in environment and "EXTRA=given" in environment
    assert KEY not in environment
    assert shell("cat", tmp_path, stdin=f"key: {KEY}".encode()).output == "key: [key]"

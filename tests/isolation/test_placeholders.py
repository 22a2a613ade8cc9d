import asyncio
import shutil

import pytest

from orchestrator.process.children import Children
from orchestrator.process.shell import run_command, uses_paths
from orchestrator.recipe.schema import Command
from tests.isolation.helpers import shell

NAMES = [
    "señal/año  1.txt",
    'it\'s "a" \\n name\\',
    "$(touch ran) `touch ran`; touch ran",
    "'; touch ran; '\"; touch ran; \"",
    "two\nEOF\nlines *",
    "{path} {paths} ${name} $HOME",
    "caf\udce9",
]
SHOW = "printf '<%s>'"
# Each command, and what it prints if the value arrives whole. X stands for the placeholder, and for its value.
PLACES = {
    f"{SHOW} X": "<X>",
    f'{SHOW} "X"': "<X>",
    f"{SHOW} 'X'": "<X>",
    f"{SHOW} --file=X.bak": "<--file=X.bak>",
    f"{SHOW} \"it's X.\" 'a \" X'": "<it's X.><a \" X>",
    f'{SHOW} "$({SHOW} X)"': "<<X>>",
    f'{SHOW} "`{SHOW} X`"': "<<X>>",
    f'{SHOW} "${{unset:-X}}"': "<X>",
    f'v=X; {SHOW} "$v"': "<X>",
    f"# it's a comment\n{SHOW} X": "<X>",
    f'for v in X; do ({SHOW} "$v"); done': "<X>",
    f'{SHOW} "$(case a in a) {SHOW} X;; esac)"': "<<X>>",
    "cat <<EOF\n'X'\nEOF": "'X'\n",
    f"cat <<'EOF'\n$a `b` \\ X\nEOF\n{SHOW} X": "$a `b` \\ X\n<X>",
    "sh -c 'printf \"<%s>\" X'": "<X>",
    f'nice sh -ec "{SHOW} \'X\' \\"X\\""': "<X><X>",
    'sh -c \'printf "<%s>" "$1"\' sh X': "<X>",
    f'sh -s X <<"EOF"\n{SHOW} "$1"\nEOF': "<X>",
}


@pytest.mark.parametrize("place", PLACES)
def test_a_value_stays_one_argument_however_it_is_quoted(place, tmp_path):
    async def main():
        async with Children() as children:
            for placeholder in ("{path}", "{paths}", "${name}"):
                for name in NAMES:
                    command = Command(run=place.replace("X", placeholder))
                    values = {"params": {"name": name}, "paths": [name]}
                    result = await run_command(children, command, cwd=tmp_path, capture=True, **values)
                    assert result.ok, result.failure
                    assert result.stdout.decode(errors="surrogateescape") == PLACES[place].replace("X", name)

    asyncio.run(main())
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("written", ["{paths}", '"{paths}"', "'{paths}'"])
@pytest.mark.parametrize("paths", [[], ["a b", "*", "c"]])
def test_paths_is_one_argument_for_each_file(written, paths, tmp_path):
    result = shell(f'for p in {written}; do echo "<$p>"; done', tmp_path, paths=paths)
    assert result.output.splitlines() == [f"<{path}>" for path in paths]


def test_a_file_name_is_not_taken_for_an_option(tmp_path):
    (tmp_path / "--version").write_text("inside")
    assert shell("cat {path}", tmp_path, paths=["--version"]).output == "inside"
    assert shell("echo {path} ${flag}", tmp_path, paths=["@args"], params={"flag": "-q"}).output == "./@args -q"


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("echo a b | awk '{print $2}'", "b"),
        ("find . -maxdepth 0 -exec echo {} \\;", "."),
        ("path=p; other=o; echo ${path} ${other} ${missing:-m} $((1 + 2))", "p o m 3"),
        ("{ echo '{\"a\": {pathname}}'; }", '{"a": {pathname}}'),
        ("echo \\{path} # {paths}", "{path}"),
    ],
)
def test_other_braces_are_left_alone(command, printed, tmp_path):
    assert not uses_paths(Command(run=command))
    assert shell(command, tmp_path, params={"name": "x"}, paths=["f"]).output == printed


def test_uses_paths():
    assert uses_paths(Command(run="cat {path}"))
    assert uses_paths(Command(run="sh -c 'cat {paths}'"))


@pytest.mark.parametrize(
    "command",
    [
        "eval echo {path}",
        "env sh -c 'echo {path}'",
        'sh -c "echo $HOME {path}"',
        "echo echo {path} | sh",
        "sh <<EOF\necho {path}\nEOF",
        "cat <<EOF | sh\necho {path}\nEOF",
        "python() { :; }; python -c 'open(\"{path}\")'",
        "python() { :; }; python - <<'EOF'\nopen('{path}')\nEOF",
        "awk -v a=1 'BEGIN { print \"{path}\" }'",
        "echo $(({path} + 1))",
    ],
)
def test_a_value_that_would_be_read_again_as_code_is_refused(command, tmp_path):
    assert shell(command, tmp_path, paths=["12"]).ok
    result = shell(command, tmp_path, paths=["$(touch ran)"])
    assert not result.ok
    assert "was not run" in result.failure and "Pass it as an argument" in result.failure
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "command",
    [
        'node() { test -f "$2"; }; node -c {path}',
        "python() { test -f \"$2\"; }; python - {path} <<'EOF'\npass\nEOF",
        "sh -n < {path}",
        "sh -n {path}",
        "grep -q awk {path}",
        "awk -v f={path} '{ print }' {path}",
    ],
)
def test_an_interpreter_may_be_given_any_name_as_an_argument(command, tmp_path):
    (tmp_path / "it's $id.js").write_text("awk\n")
    assert shell(command, tmp_path, paths=["it's $id.js"]).failure == ""


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
def test_bash_syntax(tmp_path):
    command = "bash -c 'a=({paths}); cat <(echo ${#a[@]}); cat <<< {path}; [[ {path} == a* ]]'"
    result = shell(command, tmp_path, paths=["a $b", "c"])
    assert (result.ok, result.output) == (True, "2\na $b")
    assert not shell("bash -c 'sh <<< {path}'", tmp_path, paths=["a;b"]).started


@pytest.mark.parametrize("command", ["echo '{path}", 'echo "$({path}', "echo ${", "cat <<", "echo `{path}", "echo )"])
def test_a_malformed_command_gets_the_shells_own_message(command, tmp_path):
    result = shell(command, tmp_path, paths=["f"])
    assert result.started and not result.ok and result.output


def test_values_that_cannot_be_passed_are_named(tmp_path):
    assert "no file here" in shell("cat {path}", tmp_path).failure
    assert "NUL" in shell("echo ${a}", tmp_path, params={"a": "\0"}).failure
    assert "Lower batch.size" in shell("echo {paths}", tmp_path, paths=["x" * 4000] * 2000).failure

#!/bin/sh
# Runs the recipe in demo/ on a scratch copy of its sample, checks the result, and explains what happened.
# The argument is the orchestrator command, in a virtual environment's bin folder.
set -eu
bin=$(cd "$(dirname "$1")" && pwd)
PATH="$bin:$PATH"
recipes=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d "${TMPDIR:-/tmp}/orchestrator-demo.XXXXXX")
cp -R "$recipes/demo/sample/." "$recipes/demo/recipe.yaml" "$scratch"
cd "$scratch"

cat <<END
The demo modernises the log calls in six Python files, in two steps:
  rename      log.warn(...)                      becomes  log.warning(...)
  arguments   log.warning(f"no {name} found")    becomes  log.warning("no %s found", name)
The recipe supplies each step's task, examples and check. It also supplies the second step's script.
The demo works on a scratch copy in $scratch

END
if [ -n "${ANTHROPIC_API_KEY:-}${OPENAI_API_KEY:-}" ]; then
    model="--budget-usd 0.50"
    echo "A key is set, so the demo uses that provider, with a cap of \$0.50."
else
    model="--model local"
    echo "No key is set, so the demo uses the embedded model, SmolLM2-1.7B-Instruct."
    echo "The first time, it downloads up to 3.5 GB from Hugging Face. Allow a few minutes."
fi

printf '\n== The run\n'
# Without the cache, the model does the work every time.
if ! orchestrator run recipe.yaml $model --no-cache --yes; then
    echo "The demo failed, for the reason above. Its files and its run are in $scratch" >&2
    exit 1
fi

printf '\n== The result\n'
grep 'log\.warn' shop/*.py | sed 's/: */: /'
if grep -qE 'log\.warn\(|log\.warning\(f' shop/*.py || ! python -m unittest -q 2>test.log; then
    echo "The demo failed: an old call is left, or the tests fail. The files and test.log are in $scratch" >&2
    exit 1
fi
echo "No old call is left, and the sample's tests show that every message reads as before."

printf '\n== What happened\n'
python "$recipes/explain_demo.py"

cat <<END

== What to try next
  export PATH="$bin:\$PATH"; cd "$scratch"
  orchestrator diff             # see each batch's changes, and who made them
  orchestrator log              # read the checkpoints, and all that was dropped
  orchestrator undo --batch 12  # take the last batch back
  orchestrator resume --retry   # do that batch again
For a job of your own, \`orchestrator init\` writes a recipe to start from. docs/recipes.md has all its keys.
END

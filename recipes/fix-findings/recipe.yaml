# Fix every finding of a linter, a type checker or a compiler, in rounds until none is left.
# Any command that prints `path:line: message` or SARIF will do, such as `mypy --strict src` or `npx tsc --noEmit`.
task: Fix the findings in this file. Mend the cause of each, and change no behaviour that callers rely on.
params: {python: python3}
items:
  findings: ${python} -m ruff check --no-cache --no-fix --output-format concise
# With tests, add this line, so that no batch may break them:
# verify: ${python} -m pytest -q

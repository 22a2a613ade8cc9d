# Make the failing tests pass, by mending the code that they test.
# It needs pytest: --set python=.venv/bin/python names another interpreter, and --set source=FOLDER the code.
task: Make the failing tests in this file pass. Find the cause in the code under test, and mend it there.
params: {python: python3, source: src}
items:
  findings: COLUMNS=400 ${python} -m pytest -q --tb=no -p no:cacheprovider
facts:
  - The tests say what is right. If one of them is plainly wrong, leave it, and report that as the problem.
writable: ${source}/**
tools:
  test: ${python} -m pytest -q -x --tb=short -p no:cacheprovider {path}
check: ${python} -m pytest -q --tb=short -p no:cacheprovider {path}
strategy: agent
# Tests often fail for one cause, which need only be mended once.
batch: {concurrency: 1}

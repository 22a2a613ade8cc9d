# Migrate from naive to aware datetimes in three steps: a script, a linter's findings, and the failing tests.
# It needs ruff and pytest: --set python=.venv/bin/python names another interpreter, and --set source=FOLDER the code.
params: {python: python3, source: src}
facts:
  - Every datetime is to have a time zone. Use UTC, unless the code plainly means local time.
steps:
  - name: mechanical
    task: Replace datetime.utcnow() with datetime.now(timezone.utc), and import timezone.
    items: {files: "${source}/**/*.py", matching: 'utcnow\(\)'}
    script: |
      import re

      def transform(item):
          text = re.sub(r"(?<![\w.])datetime\.utcnow\(\)", "datetime.now(timezone.utc)", item.text)
          if text != item.text and not re.search(r"(?m)^from datetime import .*\btimezone\b", text):
              text, imports = re.subn(r"(?m)^from datetime import [\w, ]+$", r"\g<0>, timezone", text, count=1)
              if not imports:
                  raise Defer("timezone has yet to be imported", draft=text)
          if "utcnow()" in text:
              raise Defer("datetime is imported in another way", draft=text)
          return text
    instructions: Follow the way in which the file imports datetime.
    check: "! grep -n 'utcnow()' {path}"
  - name: judgment
    task: Give each of these datetimes a time zone.
    items:
      findings: ${python} -m ruff check --no-cache --no-fix --select DTZ --output-format concise ${source}
  - name: tests
    task: Make the failing tests in this file pass, now that the code uses aware datetimes. Keep what each test proves.
    items:
      findings: COLUMNS=400 ${python} -m pytest -q --tb=no -p no:cacheprovider
    writable: ${source}/**
    tools:
      test: ${python} -m pytest -q -x --tb=short -p no:cacheprovider {path}
    strategy: agent
    batch: {concurrency: 1}

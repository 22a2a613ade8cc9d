# Replace print() calls with the logging module.
# docs/tutorials/migration.md goes through this job. For your own code, change the files and the verify command.
task: |
  Replace print() with logging.
  Give each module its own logger, called log. Use log.info, or log.error for what went to stderr.
items:
  files: "{billing,orders,stock}/*.py"
  matching: '\bprint\('
check: "! grep -nw print {path}"
verify: python3 -m unittest -q

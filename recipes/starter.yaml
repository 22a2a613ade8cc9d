# A recipe describes a job. Only task and items are required, and docs/recipes.md explains every key.
# Paths are relative to the folder in which you run orchestrator.
#   orchestrator validate recipe.yaml        checks the recipe and counts its items, at no cost
#   orchestrator run recipe.yaml --limit 5   shows a plan, asks you, and then does five items

# Say what to do with each item, and also what must stay as it is.
task: |
  Correct spelling mistakes in the prose. Leave code, links and names as they are.

# Here each file is one item. In place of files, you can give rows (a CSV, JSON, xlsx or Parquet file),
# a list, a command that prints paths, or findings (a command such as a linter).
items:
  files: "**/*.md"
  # exclude: ["vendor/**"]
  # matching: '\bteh\b'            # keeps only the files that contain this regular expression

# The model is given these rules in every request, word for word.
# facts: [We write British English.]

# The model reads these files before it sees an item.
# context: [docs/style.md]

# An example of a correct answer often helps more than a longer task does.
# examples:
#   - before: "Save teh file.\n"
#     after: "Save the file.\n"

# This command must pass for each item before its change is written.
# If it fails, the item is tried again, and the model is shown what the command printed.
# check: "! grep -nw teh {path}"

# This command must pass after each batch of changes is written. If it fails, the batch is rolled back.
# verify: make test

# By default, the models come from the provider whose API key is set. The model "local" runs on this machine.
# models: {worker: local}

# The run pauses before it would cost more than this many US dollars.
# budget: {usd: 2}

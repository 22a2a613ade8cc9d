"""What the calling agent is told. It pays for these words in every conversation, so they are few."""

from orchestrator.mcp.rules import ServerRules

INSTRUCTIONS = """Hand over a job that repeats over many files or rows, instead of doing each one yourself. \
You write a short recipe; it runs in batches in the background, outside your context, and can be undone. \
Call plan, then start with the same recipe, then status and diff."""

EXAMPLE = """\
task: Replace log.warn( with log.warning(.
items: {files: "src/**/*.py", matching: 'log\\.warn\\('}
script: |
  def transform(item):
      return item.text.replace("log.warn(", "log.warning(")
"""

RECIPES = f"""Try a recipe for a job that repeats over many files or rows, and change nothing. \
Gives a trial, sample diffs and a cost estimate. A recipe is YAML:

{EXAMPLE}
task and items are required. Paths are relative to the workspace.
items: files (globs; optional exclude, and matching, a regex), or rows (.csv .jsonl .gz .xlsx .parquet), \
or list. With target, such as "de/{{path}}", each item writes that file instead of its own. \
together: all lands all files as one.
script: for mechanical changes, and free. Python that cannot write files or use the network. It gets item.path and \
item.text, or item.row, and returns the new text, a result dict, or None for no change. \
raise Defer("why") hands the item to the instructions.
instructions: for changes that take judgement. A model follows them, a few items at a time. It has not seen your \
conversation, so say all that it needs.
With neither, a planner model writes them.
Optional: facts (list), context (files to read), examples ([{{before, after}}]), writable (globs of other files that \
an item may change), batch ({{size}}), budget ({{usd}}).
For an answer per item instead of edits: output: {{path: out.csv (or .jsonl .xlsx .parquet), schema: JSON Schema of \
an object}}. output.each: FIELD writes a row per element of that list. With output or target, files may be PDF, Word, \
PowerPoint, HTML or images, also long ones.
For several jobs in order: steps, a list of such recipes, each with a name. Top-level keys are their defaults. \
items: {{from: STEP}} takes an earlier step's finished rows. With from or rows, where: {{column: [values]}} \
filters, and group_by: [columns] makes one item per group (item.rows; [] for all)."""

COMMANDS = """Shell commands that must pass: check (per item, with {path}), verify (per batch, with {paths}; must \
pass before the job too), verify_at_end. items: {findings: "mypy src"} makes each file with findings an item, \
in rounds until none is left. tools: {test: "pytest {path}"} lets the model try its work. \
command: a program that does each item."""
NO_COMMANDS = "This server runs no shell commands, so test the result yourself."

START = """Run a recipe (see plan for how to write one) in the background, changing the workspace. \
Continues an unfinished run of the same recipe. Use limit to try a few items first, then diff, then resume."""
STATUS = """A run's progress, cost, failures, output paths and label counts, or the result of a plan that was not \
ready. Waits for it to end."""
DIFF = "One page of a run's changes, batch by batch."
UNDO = """Take back one batch, or all batches after one (after=0 takes back the whole run). \
Later edits are kept; if they are in the way, nothing changes."""
RESUME = "Go on with a paused or interrupted run, in the background."
STOP = "Stop the plan or run that is going on. Batches in flight land first, and resume goes on later."


def plan_description(rules: ServerRules) -> str:
    return f"{RECIPES}\n{COMMANDS if rules.allow_commands else NO_COMMANDS}\nThe workspace is {rules.root}."

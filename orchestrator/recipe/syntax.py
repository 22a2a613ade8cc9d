"""Turns PyYAML's syntax errors into the slip that usually causes each."""

import re

import yaml

QUOTE_IT = "If it is text, put the whole value in single quotes."
_VALUE = re.compile(r"\s*(?:-\s+)*(?:[\w./-]+:\s+)?(.*)")


class Loader(yaml.BaseLoader):
    """Takes a tab as white space anywhere but in the indentation, as the YAML specification does."""

    def scan_to_next_token(self) -> None:
        while True:
            super().scan_to_next_token()
            blanks = re.compile(r"[ \t]*").match(self.buffer, self.pointer)
            if not blanks or not blanks[0]:
                return
            indenting = not self.buffer[self.pointer - self.column : self.pointer].strip()
            if indenting and not self.flow_level and self.buffer[blanks.end()] not in "#\n\0":
                return
            self.forward(len(blanks[0]))

    def fetch_double(self) -> None:
        try:
            super().fetch_double()
        except (ValueError, OverflowError):
            raise yaml.scanner.ScannerError(problem="escape out of range", problem_mark=self.get_mark()) from None


def explain(error: yaml.YAMLError, text: str) -> tuple[int, str]:
    """Returns the line to look at, and what to do there."""
    if isinstance(error, yaml.reader.ReaderError):
        message = f"the character U+{error.character:04X} cannot stand in YAML. Remove it, and save the file as UTF-8."
        return text.count("\n", 0, error.position) + 1, message
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return 1, f"not valid YAML: {error}"
    problem, context = error.problem or "", error.context or ""
    # An unclosed quote or bracket is noticed far from where it opens.
    unclosed = any(word in context for word in ("quoted scalar", "flow", "simple key")) and "escape" not in problem
    mark = error.context_mark if unclosed and error.context_mark else error.problem_mark
    start = text.rfind("\n", 0, mark.index) + 1
    line = text[start:].partition("\n")[0]
    number = text.count("\n", 0, start) + 1
    # A key with a no-break space after it runs on into the next line, and fails there.
    above = text[:start].split("\n")[-2] if start else ""
    for at, suspect in ((number - 1, above), (number, line)):
        if re.match(r"[ -]*\w+:\xa0", suspect):
            return at, "not valid YAML: a no-break space follows the colon. Use a plain space."
    return number, f"not valid YAML: {_cause(problem, context, line)}"


def _cause(problem: str, context: str, line: str) -> str:
    value = found[1] if (found := _VALUE.match(line)) else line
    causes = (
        (re.match(r" *\t", line), "the line is indented with a tab. Indent with spaces."),
        (re.match(r" *\xa0", line), "the line is indented with no-break spaces. Indent with plain spaces."),
        (line.lstrip().startswith("```"), "this is a Markdown code fence. Remove the lines that start with ```."),
        (re.search(r"\w: +-\s*($|[#,}])", line), 'a lone - starts a list. For standard input or output, write "-".'),
        ("escape" in problem, "in double quotes a backslash starts an escape. Use single quotes."),
        ("quoted scalar" in context, "the quote that opens here is never closed. Close it."),
        ("alias" in context, f"a value that starts with '*' is read as an alias. {QUOTE_IT}"),
        ("simple key" in context, "this line has no 'key: '. Add the colon and a space, or indent the line."),
        ("flow" in context, f"{problem} in these brackets. Close them, and quote text that holds any of {{}}[],:?"),
        (re.match(r"[{\[*&!%@`|>'\"]", value), f"'{value[:1]}' at the start of a value is YAML syntax. {QUOTE_IT}"),
        (re.search(r":(\s|$)", value), f"a colon and a space inside a value start a new key. {QUOTE_IT}"),
        ("\t" in value.strip(), f"the value holds a tab. {QUOTE_IT}"),
    )
    fallback = f"{problem}. Check the indentation here and on the line above, and that each key ends in ': '."
    return next((cause for applies, cause in causes if applies), fallback)

"""Checks a recipe's script without running any of it."""

import symtable
import warnings


def script_problem(script: str) -> tuple[int, str] | None:
    """Returns the script's line (0 for the whole of it) and what is wrong there."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(script, "<script>", "exec", dont_inherit=True)
            names = symtable.symtable(script, "<script>", "exec").get_symbols()
    except SyntaxError as error:
        line = error.lineno or 0
        fix = "Mend it" if "\n" in script.strip() else "Write 'script: |' and indent the code below, to keep its lines"
        return line, f"not valid Python: {error.msg} (line {line} of the script). {fix}."
    except (ValueError, RecursionError, MemoryError) as error:
        return 0, f"Python cannot compile it: {error or 'it is nested too deeply'}. Simplify it."
    if not any(name.get_name() == "transform" and (name.is_assigned() or name.is_imported()) for name in names):
        return 0, "does not define transform. Write the code itself here, with 'def transform(item):' at its top level."
    return None

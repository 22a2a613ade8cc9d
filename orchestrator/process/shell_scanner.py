"""Reads just enough POSIX shell to know how the place of each placeholder is quoted."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.process import second_parse
from orchestrator.process.second_parse import Parser

_WORD_END = " \t\n;&|()<>"
_HERE_OPERATOR = r"""<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|()<>])+)"""
_HERE_END = "END_OF_FILLED_DOCUMENT"


@dataclass
class PlaceholderUse:
    placeholder: str
    parser: Parser | None = None  # what will read the value a second time


@dataclass
class _HereDocument:
    operator: re.Match[str]
    index: int  # of the operator in the rewritten pieces
    words: list[str]  # of the command that reads it


@dataclass
class _CommandList:
    # The uses from the first of these to the second may reach the current command's standard input.
    pipeline_start: int
    input_end: int | None
    pieces: list[str] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    documents: list[_HereDocument] = field(default_factory=list)
    open_cases: int = 0
    redirecting: bool = False


def _unquote(word: str) -> str:
    return re.sub(r"""['"\\]""", "", word)


class Scanner:
    """Replaces each placeholder, a key of `variables`, with references to the shell variables that it maps to."""

    def __init__(self, text: str, variables: Mapping[str, Sequence[str]]) -> None:
        self.uses: list[PlaceholderUse] = []
        self._text = text
        self._at = 0
        self._variables = variables
        self._placeholder = rf"(?<!\$)(?:{'|'.join(map(re.escape, variables))})"

    def rewrite(self) -> str:
        return self._commands(nested=False)

    def _take(self, pattern: str) -> re.Match[str] | None:
        found = re.compile(pattern, re.DOTALL).match(self._text, self._at)
        if found:
            self._at = found.end()
        return found

    def _copy(self, pattern: str) -> str:
        return found[0] if (found := self._take(pattern)) else ""

    def _before(self, characters: str) -> bool:
        return self._at < len(self._text) and self._text[self._at] not in characters

    def _part(self, text: str) -> "Scanner":
        scanner = Scanner(text, self._variables)
        scanner.uses = self.uses
        return scanner

    def _mark(self, first_use: int, parser: Parser | None, end: int | None = None) -> None:
        for use in self.uses[first_use:end]:
            if parser and use.parser != second_parse.SHELL:
                use.parser = parser

    def _references(self, placeholder: str, split: bool) -> str:
        """Returns the references as they are written between double quotes."""
        self.uses.append(PlaceholderUse(placeholder))
        return ('" "' if split else " ").join(f"${{{name}}}" for name in self._variables[placeholder])

    def _commands(self, nested: bool) -> str:
        """Scans to the end of the text or, if nested, to the closing parenthesis."""
        state = _CommandList(len(self.uses), len(self.uses))
        while self._before(")" if nested and not state.open_cases else ""):
            state.pieces.append(self._token(state))
        self._end_command(state, "")
        return "".join(state.pieces)

    def _token(self, state: _CommandList) -> str:
        if ignored := self._copy(r"[ \t]+|\\\n|#[^\n]*"):
            return ignored
        if not self._text.startswith("<<<", self._at) and (operator := self._take(rf"\d?{_HERE_OPERATOR}")):
            state.documents.append(_HereDocument(operator, len(state.pieces), state.words))
            return operator[0]
        if redirection := self._copy(r"<<<|\d?(?:[<>]&|>>|>\||[<>])(?!\()"):
            state.redirecting = True
            state.input_end = None if redirection == "<<<" else state.input_end
            return redirection
        if self._take(r"\("):
            return "(" + self._commands(nested=True) + self._copy(r"\)")
        if separator := self._copy(r"\|\||[\n;&|)<>]"):
            self._end_command(state, separator)
            return separator + (self._here_documents(state) if separator == "\n" else "")
        return self._command_word(state)

    def _end_command(self, state: _CommandList, separator: str) -> None:
        parser = second_parse.parser_of_input(state.words)
        self._mark(state.pipeline_start, parser, state.input_end)
        state.input_end = len(self.uses)
        if parser:  # as in `cat <<EOF | sh`
            for document in state.documents:
                document.words = state.words
        if separator != "|" and state.words:
            state.pipeline_start = len(self.uses)
        state.words = []

    def _command_word(self, state: _CommandList) -> str:
        start, first_use = self._at, len(self.uses)
        if state.redirecting:
            state.redirecting = False
            return self._word(split=False)
        if second_parse.starts_plain_subshell(state.words) and (script := self._literal_word()) is not None:
            word = shlex.quote(self._part(script).rewrite())
        else:
            parser = second_parse.parser_of_next_word(state.words)
            # Split after `files=`, the second name would be run as a command.
            assigns = re.match(r"\w+=", self._text[start:])
            word = self._word(split=not parser and not assigns)
            self._mark(first_use, parser)
        source = self._text[start : self._at]
        if not second_parse.without_keywords(state.words):
            state.open_cases = max(0, state.open_cases + (source == "case") - (source == "esac"))
        state.words.append(_unquote(source))
        return word

    def _literal_word(self) -> str | None:
        """Returns the text of the next word, if it is one quoted string in which nothing expands."""
        double_quoted = rf'"((?:\\.|(?=\$){self._placeholder}|[^"$`\\])*)"'
        found = self._take(rf"(?:'([^']*)'|{double_quoted})(?![^\s;&|)<>])")
        return found and (found[1] or re.sub(r'\\\n|\\([$`"\\])', r"\1", found[2] or ""))

    def _word(self, split: bool, end: str = _WORD_END) -> str:
        pieces = []
        while self._before(end):
            # Like "$@", a quoted {paths} is no argument at all when there are no paths.
            if found := self._take(rf"""(['"]?)({self._placeholder})\1"""):
                references = self._references(found[2], split)
                pieces.append(f'"{references}"' if references or not split else "")
            elif found := self._take(r"(\$)'((?:\\.|[^'\\])*)'|()'([^']*)'"):
                pieces.append(self._single_quoted(found[1] or "", found[2] or found[4] or "", split))
            elif self._take('"'):
                pieces.append('"' + self._expanding('"', split) + self._copy('"'))
            else:
                pieces.append(self._expansion(quoted=False) or self._copy(r"\\.|."))
        return "".join(pieces)

    def _single_quoted(self, prefix: str, text: str, split: bool) -> str:
        text = re.sub(self._placeholder, lambda found: f"""'"{self._references(found[0], split)}"{prefix}'""", text)
        return f"{prefix}'{text}'"

    def _expanding(self, end: str, split: bool) -> str:
        """Scans the inside of double quotes, or of a here-document."""
        pieces = []
        while self._before(end):
            if found := self._take(self._placeholder):
                pieces.append(self._references(found[0], split))
            elif self._take(r"\\(?=\{paths?\})"):  # It escapes nothing here, but would escape our `$`.
                pieces.append("\\\\")
            else:
                pieces.append(self._expansion(quoted=True) or self._copy(r"\\.|."))
        return "".join(pieces)

    def _expansion(self, quoted: bool) -> str:
        if self._take(r"\$\(\("):
            return "$((" + self._arithmetic()
        if self._take(r"\$\("):
            return "$(" + self._commands(nested=True) + self._copy(r"\)")
        if self._take(r"\$\{"):
            return "${" + self._word(split=False, end="}") + self._copy(r"\}")
        if found := self._take(r"`((?:\\.|[^`\\])*)`"):
            inner = re.sub(r'\\([$`\\"])' if quoted else r"\\([$`\\])", r"\1", found[1])
            rewritten = self._part(inner).rewrite()
            return found[0] if rewritten == inner else f"$( {rewritten}\n)"
        return self._copy(r"\$\$")

    def _arithmetic(self) -> str:
        start, first_use, depth = self._at, len(self.uses), 2
        while depth and (character := self._copy(".")):
            depth += (character == "(") - (character == ")")
        text = self._part(self._text[start : self._at])._expanding("", split=False)
        self._mark(first_use, second_parse.SHELL)  # bash runs commands that it finds in an operand
        return text

    def _here_documents(self, state: _CommandList) -> str:
        documents, state.documents = state.documents, []
        text = "".join(self._here_document(document, state.pieces) for document in documents)
        state.pipeline_start = len(self.uses) if documents else state.pipeline_start
        return text

    def _here_document(self, document: _HereDocument, pieces: list[str]) -> str:
        operator, dash, delimiter = document.operator[0], document.operator[1], document.operator[2]
        indent = r"\t*" if dash else ""
        found = self._take(rf"(.*?)((?<=\n){indent}{re.escape(_unquote(delimiter))}(?:\n|\Z)|\Z)")
        assert found
        body, last_line, first_use = found[1], found[2], len(self.uses)
        if delimiter == _unquote(delimiter):
            body = self._part(body)._expanding("", split=False)
        elif re.search(self._placeholder, body):
            # A quoted document expands nothing: make it an unquoted one, and escape all but our references.
            pieces[document.index] = operator.removesuffix(delimiter) + _HERE_END
            body = re.sub(rf"({self._placeholder})|[\\$`]", self._escape_or_refer, body)
            last_line = f"{_HERE_END}\n" if last_line else ""
        self._mark(first_use, second_parse.parser_of_input(document.words))
        return body + last_line

    def _escape_or_refer(self, found: re.Match[str]) -> str:
        return self._references(found[1], split=False) if found[1] else "\\" + found[0]

"""Lays `--help` out under headings.

Typer does that only in its boxed style, which is slow to import. These classes read the same setting,
`rich_help_panel`, and print plain text.
"""

from collections import defaultdict
from typing import TYPE_CHECKING

from typer.core import TyperArgument, TyperCommand, TyperGroup

if TYPE_CHECKING:
    from typer._click import Context, HelpFormatter

Sections = defaultdict[str, list[tuple[str, str]]]
"""The names and descriptions under each heading."""


class CommandsUnderHeadings(TyperGroup):
    def format_options(self, ctx: "Context", formatter: "HelpFormatter") -> None:
        """A command's summary is the whole first paragraph of its docstring."""
        sections, width = Sections(list), max(map(len, self.commands))
        for name, command in self.commands.items():
            summary = (command.help or "").partition("\n\n")[0]
            sections[getattr(command, "rich_help_panel", "")].append((name.ljust(width), summary))
        _write(formatter, sections)
        _write(formatter, _flag_sections(self, ctx))


class FlagsUnderHeadings(TyperCommand):
    def format_options(self, ctx: "Context", formatter: "HelpFormatter") -> None:
        _write(formatter, _flag_sections(self, ctx))

    def collect_usage_pieces(self, ctx: "Context") -> list[str]:
        return ["[OPTIONS]", *(_usage(each) for each in self.params if isinstance(each, TyperArgument))]


def _usage(argument: TyperArgument) -> str:
    name = f"{argument.metavar}{'...' if argument.nargs == -1 else ''}"
    return name if argument.required else f"[{name}]"


def _flag_sections(command: TyperCommand | TyperGroup, ctx: "Context") -> Sections:
    sections = Sections(list, Arguments=[], Options=[])
    for parameter in command.get_params(ctx):
        if isinstance(parameter, TyperArgument):
            # Typer's own row would name the Python type.
            sections["Arguments"].append((_usage(parameter), parameter.help or ""))
        elif row := parameter.get_help_record(ctx):
            sections[getattr(parameter, "rich_help_panel", None) or "Options"].append(row)
    return sections


def _write(formatter: "HelpFormatter", sections: Sections) -> None:
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl(rows)

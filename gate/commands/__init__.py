"""Says what a shell line would run, for rules and grants. It runs nothing and reads no file."""

from sayso.gate.commands.line import CommandLine, SimpleCommand, read_line
from sayso.gate.commands.patterns import CommandPattern

__all__ = ["CommandLine", "CommandPattern", "SimpleCommand", "read_line"]

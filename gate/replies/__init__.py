"""Reads what a person typed, said or reacted with. Everything here is pure."""

from sayso.gate.replies.reader import addressed, coded_answer, read, read_reaction
from sayso.gate.replies.reading import Reading
from sayso.gate.replies.slack_text import plain

__all__ = ["Reading", "addressed", "coded_answer", "plain", "read", "read_reaction"]

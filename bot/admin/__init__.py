"""Seeing and changing the rules, from Slack or through the API."""

from sayso.bot.admin.commands import Admin
from sayso.bot.admin.wording import IDS, MARKUP, Wording

__all__ = ["IDS", "MARKUP", "Admin", "Wording"]

"""Finds the scripts that a command would run, so that they can be pinned."""

"""Slack's people, groups, channels and huddles."""

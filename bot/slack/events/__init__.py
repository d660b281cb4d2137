"""From Slack's events, and from threads that are read back, to a committed inbox row."""

"""From Slack's payload to a committed inbox row, before Slack is acknowledged."""

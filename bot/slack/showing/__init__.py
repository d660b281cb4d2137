"""From the event log to cards and notices in Slack."""

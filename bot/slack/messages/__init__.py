"""What Sayso shows in Slack, and how it gets there."""

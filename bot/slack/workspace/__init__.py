"""What Slack knows of people, channels, huddles and threads."""

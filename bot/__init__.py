"""The server: Slack, turns and the HTTP API around one gate."""

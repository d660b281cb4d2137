"""`sayso hook`: makes a coding agent ask in Slack before it uses a tool."""

"""The rules of approval. Nothing here knows Slack's API, SQL or HTTP."""

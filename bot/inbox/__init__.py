"""From a stored message to the gate, a turn or a reply. It knows Slack only through `bot/chat.py`."""

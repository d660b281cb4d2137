"""Agent turns, and the queue of actions that outlive them."""

"""The store that the gate asks for, and all SQL."""

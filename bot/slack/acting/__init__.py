"""From an inbox row to the gate, a turn or a reply."""

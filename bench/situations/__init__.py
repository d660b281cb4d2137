"""The situations of the `limits` row."""

"""Each row takes a `Rig`, and yields its figures."""

"""Several servers on one PostgreSQL database: one leads, and the others forward to it."""

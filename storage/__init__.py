"""Stores the gate's and the bot's data in SQLite or PostgreSQL. All SQL is in this package."""

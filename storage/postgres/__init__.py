"""The PostgreSQL engine. It needs asyncpg, so it is imported only for a postgresql:// URL."""

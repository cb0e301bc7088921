"""Sharing turns between the servers and workers of one PostgreSQL database. Nothing else loads it."""

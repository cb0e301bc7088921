"""Connections, agents, teams and revisions."""

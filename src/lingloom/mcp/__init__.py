"""The Model Context Protocol server: the mailbox, the work loop and the teams, as tools for any agent."""

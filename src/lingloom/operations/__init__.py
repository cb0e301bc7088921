"""Running an installation: usage reports, backups, pruning, checks, logs and traces."""

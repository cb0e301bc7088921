"""Users, keys, quotas and the audit trail."""

"""The mailbox and the work root, as admins see them. Everything here blocks, and every result is bounded."""

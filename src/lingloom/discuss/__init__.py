"""Roundtables in a mail thread, and the way from a decision to a workdir. Both run on the step log."""

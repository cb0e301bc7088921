"""Runs registered programs over the step log."""

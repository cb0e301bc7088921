"""Doing the work: claims, attempts, their processes and their worktrees."""

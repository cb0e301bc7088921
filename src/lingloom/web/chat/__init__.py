"""The chat: stock Chainlit, as a view of the step log."""

from fastapi import FastAPI


def install(app: FastAPI) -> None:
    """Call this last: Chainlit takes every path that is left."""

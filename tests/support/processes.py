"""The helper processes that Lingloom starts, as the operating system shows them."""

from contextlib import suppress

import psutil


def children(module, parent=None):
    """The live children of a process, by default this one, that run a Python module."""
    found = []
    for child in psutil.Process(parent).children():
        with suppress(psutil.NoSuchProcess):
            if module in child.cmdline():
                found.append(child)
    return found

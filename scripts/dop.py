#!/usr/bin/env python3
"""The command's name from when the work loop was called DOP."""

import runpy
from pathlib import Path

runpy.run_path(str(Path(__file__).resolve().with_name("lll.py")), run_name="__main__")

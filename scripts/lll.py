#!/usr/bin/env python3
"""An older path of the checkout's `./lll`."""

import runpy
from pathlib import Path

runpy.run_path(str(Path(__file__).resolve().parents[1] / "lll"), run_name="__main__")

"""Run benchmarks: `python -m benchmarks [NAME...]`.

A `bench_NAME.py` has `targets()` for the figures that have a speed target, `main()` for the others, or both.
"""

import argparse
import importlib
import pkgutil
import sys
import time
from pathlib import Path

import benchmarks
from benchmarks import report

modules = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
known = [name.removeprefix("bench_") for name in modules if name.startswith("bench_")]
# For some minutes after others have deleted their many files, ext4 is slow to create new ones.
known = list(dict.fromkeys(["loop", "turns", "tools", "postgres", "mail", *known]))
parser = argparse.ArgumentParser(
    prog="scripts/bench", description="Exits 1 if a target is missed or a check fails."
)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)} (default: all)")
only = parser.add_mutually_exclusive_group()
only.add_argument("--targets", action="store_true", help="only the figures that have a speed target")
only.add_argument("--others", action="store_true", help="only the figures that have none")
parser.add_argument("--sets", type=Path, metavar="FOLDER", help="also score search on the sets in it")
parser.add_argument("--embedder", metavar="MODEL", help="score those with this local model too")
options = parser.parse_args()
if unknown := set(options.names) - set(known):
    parser.error(f"no benchmark named {', '.join(sorted(unknown))}")
if options.embedder and not options.sets:
    parser.error("--embedder needs --sets")
if options.sets:
    from benchmarks import retrieval

    sets = retrieval.sets_in([options.sets], parser)

parts = ["targets"] if options.targets else ["main"] if options.others else ["targets", "main"]
for name in options.names or known:
    module, started = importlib.import_module(f"benchmarks.bench_{name}"), time.monotonic()
    if found := [getattr(module, part) for part in parts if hasattr(module, part)]:
        for part in found:
            part()
        report.console.print(f"`{name}` took {time.monotonic() - started:,.0f} s.")
if options.sets:
    retrieval.score_all(sets, options.embedder, None)
elif not (options.names or options.others):
    report.console.print("Search quality was not scored. It needs --sets.")
sys.exit(report.summarise())

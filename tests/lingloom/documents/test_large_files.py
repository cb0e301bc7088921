"""A file of the largest size must fit the reader's memory, which is 20 times that size."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the peak is in Linux's unit")

SIZE = 8 * 2**20
READ = """
import asyncio, pathlib, resource, sys
from lingloom.documents.reader import Reader

async def main(path, reader):
    pieces = await reader.pieces(path.name, path.read_bytes())
    await reader.close()
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    print(sum(piece.text.count("42") for piece in pieces), peak)

asyncio.run(main(pathlib.Path(sys.argv[1]), Reader()))
"""


@pytest.mark.parametrize(
    ("name", "start", "unit"),
    [("one-line.txt", "", "42 "), ("numbers.csv", "a," * 19 + "a\n", "42," * 19 + "42\n")],
    ids=["words with no sentence or line", "a table of short cells"],
)
def test_a_file_of_very_many_small_parts_is_read_whole_in_little_memory(tmp_path, name, start, unit):
    (path := tmp_path / name).write_text(text := start + unit * (SIZE // len(unit)))
    done = subprocess.run([sys.executable, "-c", READ, path], capture_output=True, text=True, check=True)
    found, peak = map(int, done.stdout.split())
    assert found == text.count("42")
    assert peak < 15 * SIZE

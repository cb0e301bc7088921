"""Adding documents beside bm25s, and searching them beside LanceDB, at 1,000 and 100,000 passages."""

import asyncio
import os
import statistics
import string
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks import report
from benchmarks.commands import WITH_PEAK, lingloom_ms_and_mb, own_variables, python, warm_up
from lingloom import Connection, Loom
from lingloom.knowledge import vectors
from lingloom.knowledge.purchases import Purchases
from lingloom.specs import EmbedderSpec, KnowledgeSpec
from lingloom.store import bases, embedders, passages
from tests.support.openai_service import OpenAIService, vector

TARGET_SIZE = 100_000
SIZES = tuple(map(int, os.environ.get("LINGLOOM_BENCH_PASSAGES", f"1000,{TARGET_SIZE}").split(",")))
PASSAGES_A_FILE, WORDS_A_PASSAGE, WORDS_A_QUERY = 10, 120, 8
VOCABULARY, DIMENSIONS, QUERIES, LIMIT = 50_000, 384, 40, 10

# Each runs in a new process, and prints its milliseconds without the imports and the opening of the database.
ADD_WITH_LINGLOOM = """
import asyncio, time, lingloom.knowledge.index
from lingloom import Loom
async def main():
    async with Loom() as loom:
        await loom.knowledge.bases()
        started = time.perf_counter()
        await loom.knowledge.add("notes", sys.argv[1])
        assert await loom.knowledge.search("notes", "section")
        print((time.perf_counter() - started) * 1000, file=sys.stderr)
asyncio.run(main())
"""
ADD_WITH_BM25S = """
import pathlib, time, bm25s, Stemmer
started = time.perf_counter()
texts = [text for file in pathlib.Path(sys.argv[1]).iterdir() for text in file.read_text().split("## ")[1:]]
index = bm25s.BM25()
tokens = bm25s.tokenize(texts, stopwords="en", stemmer=Stemmer.Stemmer("english"), show_progress=False)
index.index(tokens, show_progress=False)
print((time.perf_counter() - started) * 1000, file=sys.stderr)
"""


class Language:
    """Made-up words, as unevenly used as real ones are once the hundred commonest are left out."""

    def __init__(self) -> None:
        self.chance = np.random.default_rng(13)
        letters = self.chance.choice(list(string.ascii_lowercase), (VOCABULARY, 9))
        self._words = np.array(["".join(row[: 4 + n % 6]) for n, row in enumerate(letters)], object)
        self._shares = np.cumsum(1 / np.arange(100, VOCABULARY + 100))

    def sentence(self, words: int) -> str:
        return " ".join(self._words[self._shares.searchsorted(self.chance.random(words) * self._shares[-1])])

    def write(self, folder: Path, count: int) -> None:
        folder.mkdir(parents=True)
        for file in range(count // PASSAGES_A_FILE):
            parts = (
                f"## Section {n}\n\n{self.sentence(WORDS_A_PASSAGE)}.\n\n" for n in range(PASSAGES_A_FILE)
            )
            (folder / f"note{file}.md").write_text("".join(parts))


def timed(work: Path, code: str, *arguments: Path) -> tuple[float, float]:
    *_, ms, peak = python(work, WITH_PEAK + code, *map(str, arguments)).split()
    return float(ms), int(peak) / 1024


async def give_vectors(loom: Loom, matrix: np.ndarray, model_url: str) -> list[str]:
    """Store these vectors as an embedder's, and return the passages' texts in their order."""
    await loom.catalog.apply(Connection("main", base_url=model_url))
    await loom.knowledge.save(
        "notes", KnowledgeSpec(embedder=EmbedderSpec(connection="main", model="stand-in"))
    )
    with loom.database.transaction() as sql:
        embedder = embedders.chosen(sql, bases.named(sql)[0].id)
        found = passages.load(sql, embedders.lacking(sql, embedder))
        rows = list(zip(found, map(vectors.encoded, matrix), strict=True))
        for start in range(0, len(rows), 1000):
            embedders.add_vectors(sql, embedder, None, dict(rows[start : start + 1000]), DIMENSIONS)
        embedders.swap_in(sql, embedder)
    return [f"{passage.heading} {passage.text}" for passage in found.values()]


async def median_ms(search: Callable, queries: list) -> float:
    times = []
    for query in [queries[0], *queries]:
        started = time.perf_counter()
        found = search(query)
        if len(await found if asyncio.iscoroutine(found) else found) != LIMIT:
            raise RuntimeError(f"Too few passages were found for {query!r}.")
        times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times[1:])


async def time_searches(folder: Path, language: Language, count: int, model_url: str) -> dict[str, float]:
    """Each returns the ten best passages with their text. Neither side embeds the query."""
    import lancedb
    import pyarrow

    matrix = language.chance.standard_normal((count + QUERIES, DIMENSIONS), np.float32)
    asked = {language.sentence(WORDS_A_QUERY): row for row in matrix[count:]}
    queries, found = list(asked), {}

    async def known_vector(_purchases: Purchases, _spec: EmbedderSpec, text: str, *_: object) -> bytes:
        return vectors.encoded(asked[text])

    async with Loom() as loom:
        ours = lambda text: loom.knowledge.search("notes", text, limit=LIMIT)  # noqa: E731
        found["keywords"] = await median_ms(ours, queries)
        texts = await give_vectors(loom, matrix[:count], model_url)
        with patch.object(Purchases, "query", known_vector):
            found["hybrid"] = await median_ms(ours, queries)
    column = pyarrow.FixedSizeListArray.from_arrays(matrix[:count].ravel(), DIMENSIONS)
    table = lancedb.connect(folder / "lance").create_table(
        "notes", pyarrow.table({"text": texts, "vector": column})
    )
    table.create_fts_index("text")
    found["LanceDB keywords"] = await median_ms(
        lambda text: table.search(text, query_type="fts").select(["text", "_score"]).limit(LIMIT).to_list(),
        queries,
    )
    found["LanceDB hybrid"] = await median_ms(
        lambda text: table.search(query_type="hybrid").vector(asked[text]).text(text).limit(LIMIT).to_list(),
        queries,
    )
    return found


def measure(work: Path, count: int, model_url: str) -> None:
    folder, language = work / str(count), Language()
    language.write(notes := folder / "notes", count)
    with own_variables(folder):
        jobs = {"add, with bm25s": timed(work, ADD_WITH_BM25S, notes)}
        jobs["add"] = timed(work, ADD_WITH_LINGLOOM, notes)
        jobs["add again, unchanged"] = timed(work, ADD_WITH_LINGLOOM, notes)
        with (notes / "note0.md").open("r+") as file:
            file.write("## Changed")
        jobs["add again, one file changed"] = timed(work, ADD_WITH_LINGLOOM, notes)
        jobs["`knowledge search`, the whole command"] = lingloom_ms_and_mb(
            work, "knowledge search notes section"
        )
        ms = asyncio.run(time_searches(folder, language, count, model_url))
        jobs["the same with vectors"] = lingloom_ms_and_mb(work, "knowledge search notes section")
    rows = [(name, *both) for name, both in jobs.items()] + [(f"search: {n}", t, "") for n, t in ms.items()]
    report.table(
        f"{count:,} passages in {count // PASSAGES_A_FILE:,} Markdown files", ["", "ms", "peak MB"], rows
    )
    report.target(
        f"adding {count:,} passages, over bm25s", jobs["add"][0] / jobs["add, with bm25s"][0], at_most=2
    )
    for way, times in (("keywords", 2), ("hybrid", 10)):
        name, ratio = f"LanceDB over us, {way}, {count:,} passages", ms[f"LanceDB {way}"] / ms[way]
        if count == TARGET_SIZE:
            report.target(name, ratio, at_least=times)
        else:
            report.figure(name, ratio)


def targets() -> None:
    if sys.platform != "linux":
        report.console.print("Skipped: peak memory is read from /proc.")
        return
    service = OpenAIService(embed=lambda request: [vector(request.texts[0], size=DIMENSIONS)])
    with tempfile.TemporaryDirectory() as folder, service as model:
        warm_up(work := Path(folder))
        python(
            work,
            "import bm25s, lingloom.documents.markdown; from lingloom.knowledge import knowledge, ranking",
        )
        for count in SIZES:
            measure(work, count, model.url)

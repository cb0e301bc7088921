"""Search quality on a folder of `corpus.jsonl`, `queries.jsonl` and `qrels.tsv`, beside bm25s."""

import argparse
import asyncio
import json
import math
import re
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import bm25s
import Stemmer

from benchmarks import report
from benchmarks.commands import own_variables
from lingloom import Connection, Loom, Settings, Upload
from lingloom.specs import EmbedderSpec, KnowledgeSpec

DEPTH = 10
_CHINESE = re.compile("[\u3400-\u9fff]+")


class Collection(NamedTuple):
    texts: dict[str, str]
    queries: dict[str, str]
    grades: dict[str, dict[str, int]]
    """By query, then by text."""

    def ndcg(self, rankings: Iterable[Sequence[str]]) -> float:
        """The mean nDCG@10 of a ranking for each query. The gain is the grade, as in trec_eval."""
        return statistics.fmean(
            _gain([grades.get(found, 0) for found in ranking]) / _gain(sorted(grades.values(), reverse=True))
            for grades, ranking in zip(map(self.grades.get, self.queries), rankings, strict=True)
        )


def _gain(grades: Sequence[int]) -> float:
    return sum(grade / math.log2(place) for place, grade in enumerate(grades[:DEPTH], 2))


def read(folder: Path, most_queries: int | None) -> Collection:
    def lines(name: str) -> list[str]:
        return list(filter(str.strip, (folder / name).read_text("utf-8-sig").split("\n")))

    grades = defaultdict(dict)
    for query, text, grade in (line.split("\t") for line in lines("qrels.tsv")):
        if int(grade) > 0:
            grades[query][text] = int(grade)
    corpus = map(json.loads, lines("corpus.jsonl"))
    texts = {str(row["id"]): f"{row.get('title') or ''}\n\n{row['text']}".strip() for row in corpus}
    asked = ((str(row["id"]), row["text"]) for row in map(json.loads, lines("queries.jsonl")))
    queries = [(query, text) for query, text in asked if query in grades]
    step = math.ceil(len(queries) / (most_queries or len(queries)))
    return Collection(texts, dict(queries[::step]), grades)


def bm25s_tokens(texts: Sequence[str]) -> object:
    """Stop words and stems as bm25s advises. It cannot split Chinese, so it is given pairs of characters."""

    def pairs(run: re.Match[str]) -> str:
        return "".join(f" {run[0][at : at + 2]} " for at in range(max(1, len(run[0]) - 1)))

    spaced = [text if text.isascii() else _CHINESE.sub(pairs, text) for text in texts]
    return bm25s.tokenize(spaced, stopwords="en", stemmer=Stemmer.Stemmer("english"), show_progress=False)


def by_bm25s(collection: Collection) -> float:
    index, ids = bm25s.BM25(), list(collection.texts)
    index.index(bm25s_tokens(list(collection.texts.values())), show_progress=False)
    queries = bm25s_tokens(list(collection.queries.values()))
    rows, scores = index.retrieve(queries, k=min(DEPTH, len(ids)), show_progress=False)
    return collection.ndcg(
        [ids[row] for row in found[its > 0]] for found, its in zip(rows, scores, strict=True)
    )


async def by_lingloom(collection: Collection, embedder: str | None) -> list[float]:
    """By keywords, then with the embedder. A text counts where its best passage stands."""
    # The names say nothing, since a document's name is searched too.
    ids = {f"doc{number}.txt": text_id for number, text_id in enumerate(collection.texts)}

    async def score() -> float:
        rankings = []
        for query in collection.queries.values():
            found = await loom.knowledge.search("set", query, limit=5 * DEPTH)
            rankings.append(list(dict.fromkeys(ids[passage.document] for passage in found)))
        return collection.ndcg(rankings)

    async with Loom() as loom:
        await loom.knowledge.add("set", *(Upload(n, collection.texts[i].encode()) for n, i in ids.items()))
        scores = [await score()]
        if embedder:
            await loom.catalog.apply(Connection("here", kind="local"))
            spec = KnowledgeSpec(embedder=EmbedderSpec(connection="here", model=embedder))
            await loom.knowledge.save("set", spec)
            await loom.knowledge.embed("set")
            scores.append(await score())
    return scores


def score_all(folders: Sequence[Path], embedder: str | None, most_queries: int | None) -> None:
    (models := Settings.load().home / "models").mkdir(parents=True, exist_ok=True)
    for folder in folders:
        collection = read(folder, most_queries)
        with tempfile.TemporaryDirectory() as work, own_variables(Path(work)):
            (home := Settings.load().home).mkdir()
            (home / "models").symlink_to(models)  # a model is downloaded once
            scores = [by_bm25s(collection), *asyncio.run(by_lingloom(collection, embedder))]
        title = (
            f"nDCG@10 on {folder.name}: {len(collection.texts):,} texts, {len(collection.queries):,} queries"
        )
        report.table(title, ["bm25s", "keywords", "hybrid"][: len(scores)], [[f"{s:.3f}" for s in scores]])
        report.target(f"{folder.name}: keywords less bm25s", scores[1] - scores[0], at_least=-0.01)
        if embedder:
            report.target(f"{folder.name}: hybrid less keywords", scores[2] - scores[1], at_least=0)
        if embedder and _is_chinese(collection.queries) != _is_chinese(collection.texts):
            report.target(f"{folder.name}: hybrid across languages", scores[2], at_least=0.8)


def _is_chinese(texts: dict[str, str]) -> bool:
    return statistics.fmean(bool(_CHINESE.search(text)) for text in texts.values()) > 0.5


def sets_in(folders: Iterable[Path], parser: argparse.ArgumentParser) -> list[Path]:
    sets = []
    for given in folders:
        if not (corpora := sorted(given.resolve().glob("**/corpus.jsonl"))):
            parser.error(f"there is no corpus.jsonl in {given}")
        sets += (corpus.parent for corpus in corpora)
    return sets


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/bench score", description=__doc__)
    parser.add_argument(
        "folders", nargs="+", type=Path, metavar="FOLDER", help="one set, or a folder of sets"
    )
    parser.add_argument("--embedder", metavar="MODEL", help="score with this local model too")
    parser.add_argument("--queries", type=int, metavar="N", help="at most so many queries, evenly spread")
    options = parser.parse_args()
    score_all(sets_in(options.folders, parser), options.embedder, options.queries)
    sys.exit(report.summarise())

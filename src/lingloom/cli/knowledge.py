"""Commands for knowledge bases."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from lingloom.cli.common import JSON, counted, reply, reply_table, text_or_stdin, wants_json, with_loom

if TYPE_CHECKING:
    from lingloom.knowledge.adding import Added
    from lingloom.knowledge.progress import OnProgress
    from lingloom.knowledge.reports import BaseInfo
    from lingloom.loom import Loom
    from lingloom.records import Passage


@click.group()
@JSON
def knowledge() -> None:
    """Keep the documents that agents answer from."""


@knowledge.command()
@click.argument("name")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--prune", is_flag=True, help="Remove documents whose files have gone from these folders.")
@with_loom
async def add(loom: Loom, name: str, paths: tuple[str, ...], prune: bool) -> None:
    """Add files and folders to a knowledge base, which is made if there is none.

    Run it again to take in what has changed, or to go on after an interruption.

    \b
    Example: lingloom knowledge add course ~/lectures syllabus.pdf
    """
    with _progress_bar() as show:
        result = await loom.knowledge.add(name, *paths, prune=prune, on_progress=show)
    reply(result.to_json(), "\n".join(_summary(name, result)))


@knowledge.command()
@click.argument("name")
@click.argument("documents", nargs=-1, required=True, metavar="DOCUMENT...")
@with_loom
async def remove(loom: Loom, name: str, documents: tuple[str, ...]) -> None:
    """Remove documents from a knowledge base, and delete their text."""
    await loom.knowledge.remove(name, *documents)
    reply({"removed": documents}, f"Removed {counted(len(set(documents)), 'document')} from {name}.")


@knowledge.command("list")
@click.argument("name", required=False)
@with_loom
async def list_(loom: Loom, name: str | None) -> None:
    """List the knowledge bases, or the documents of one."""
    if name is None:
        bases = await loom.knowledge.bases()
        rows = [(base.name, base.documents, base.passages, _way_of_searching(base)) for base in bases]
        nothing = "There is no knowledge base. Make one with: lingloom knowledge add NAME FOLDER"
        header = ("Name", "Documents", "Passages", "Search")
        reply_table({"knowledge": [base.to_json() for base in bases]}, header, rows, nothing)
        return
    found = (await loom.knowledge.documents(name)).items
    lines = [(d.document, d.state, d.pages, d.passages, f"{d.updated_at:%Y-%m-%d}") for d in found]
    columns = ("Document", "State", "Pages", "Passages", "Added")
    reply_table({"documents": [document.to_json() for document in found]}, columns, lines)


@knowledge.command()
@click.argument("name")
@click.argument("text", callback=text_or_stdin)
@click.option("--limit", default=10, show_default=True, help="The most passages to show.")
@with_loom
async def search(loom: Loom, name: str, text: str, limit: int) -> None:
    """Show the passages that fit TEXT best.

    \b
    Example: lingloom knowledge search course "When is the exam?"
    """
    found = await loom.knowledge.search(name, text, limit=limit)
    shown = "\n\n".join(_passage(number, passage) for number, passage in enumerate(found, 1))
    reply({"passages": [passage.to_json() for passage in found]}, shown or "No passage matches.")


@knowledge.command()
@click.argument("name")
@with_loom
async def embed(loom: Loom, name: str) -> None:
    """Give passages the vectors that they lack, as a running server does by itself."""
    with _progress_bar() as show:
        count = await loom.knowledge.embed(name, on_progress=show)
    has_embedder = (await loom.knowledge.base(name)).spec.embedder
    done = f"Embedded {counted(count, 'passage')}. None lacks a vector."
    reply({"embedded": count}, done if has_embedder else f"{name} has no embedder, so it needs no vectors.")


@knowledge.command()
@click.argument("name")
@with_loom
async def delete(loom: Loom, name: str) -> None:
    """Delete a knowledge base with all its documents, unless an agent uses it."""
    await loom.knowledge.delete(name)
    reply({"deleted": name}, f"Deleted the knowledge base {name}.")


@contextmanager
def _progress_bar() -> Iterator[OnProgress | None]:
    if wants_json() or not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading", total=None)
        yield lambda now: bar.update(task, description=now.stage.title(), completed=now.done, total=now.total)


def _summary(name: str, result: Added) -> Iterator[str]:
    yield from (f"Replaced {document}" for document in result.replaced)
    yield from (f"Removed {document}" for document in result.removed)
    yield from (f"Added only part of {document}: {reason}" for document, reason in result.incomplete)
    yield from (f"Skipped {document}: {reason}" for document, reason in result.skipped)
    yield from (f"Kept {document}, whose file has gone. --prune removes it." for document in result.missing)
    counts = {"added": len(result.added), "unchanged": len(result.unchanged), "skipped": len(result.skipped)}
    yield f"{name}: {', '.join(f'{count:,} {word}' for word, count in counts.items())}."
    if result.embedding_error:
        yield f"Keywords find them, but the embedder failed. {result.embedding_error}"
        yield f"A server tries again, and so does: lingloom knowledge embed {name}"


def _way_of_searching(base: BaseInfo) -> str:
    if base.spec.embedder is None:
        return "keywords"
    lacking = f" ({counted(base.lacking_vectors, 'passage')} to embed)" if base.lacking_vectors else ""
    return f"keywords and {base.spec.embedder.model}{lacking} {base.embedding_error or ''}"


def _passage(number: int, passage: Passage) -> str:
    parts = passage.document, f"page {passage.page}" if passage.page else "", passage.heading
    place = ", ".join(filter(None, parts))
    return f"{number}. {place} ({passage.score:.2f})\n{textwrap.indent(passage.text, '   ')}"

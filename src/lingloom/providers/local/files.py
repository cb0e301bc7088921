"""From a model's name to a GGUF file on disk. The hub is asked only the first time."""

import os
import re
import sys
from pathlib import Path
from urllib.parse import quote, unquote

from lingbase.errors import Refusal
from lingbase.files import make_folder, read_json, sync_file, sync_folder
from lingbase.locks import FileLock

_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?<!\.gguf)(?:/(.+\.gguf))?", re.IGNORECASE)
_SHARD = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
_PREFERRED_QUANTIZATIONS = ("q4_k_m", "q4_0", "q5_k_m", "q8_0")
_SOURCE_FILES = re.compile(
    r"(config|tokenizer|tokenizer_config|modules|1_Pooling/config)\.json|chat_template\.jinja|model.*\.safetensors"
)


def installed(models_dir: Path) -> list[str]:
    fetched = [unquote(file.stem) for file in models_dir.glob("hub/*.gguf")]
    return fetched + [file.name for file in models_dir.glob("*.gguf")]


def locate(model: str, models_dir: Path) -> Path:
    path = os.path.expanduser(model)
    if path.lower().endswith(".gguf"):
        for file in (models_dir / path, Path(path)):
            if file.is_file():
                return file
    name = _HUB_NAME.fullmatch(model)
    if name is None:
        raise Refusal("model_not_found", "it is neither a .gguf file nor a hub name such as owner/repo")
    target = models_dir / "hub" / f"{quote(model, safe='')}.gguf"
    if not target.exists():
        make_folder(target.parent)
        with FileLock(target.with_suffix(".lock")):
            if not target.exists():  # another process may have made it while we waited
                _install(name[1], name[2], target)
    # One step only: llama.cpp finds the other parts of a split model by name, beside the first.
    return target.readlink() if target.is_symlink() else target


def _install(repo: str, file: str | None, target: Path) -> None:
    from huggingface_hub import list_repo_files

    names = list_repo_files(repo)
    partial = target.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    try:
        if file := file or _choose_gguf(names):
            parts = sorted(name for name in names if _SHARD.sub("", name) == _SHARD.sub("", file))
            if not parts:
                raise Refusal("model_not_found", "{} has no file {}", repo, file)
            partial.symlink_to(_download(repo, parts))
        else:
            _convert(repo, names, partial)
        partial.replace(target)
        sync_folder(target.parent)
    finally:
        partial.unlink(missing_ok=True)


def _choose_gguf(names: list[str]) -> str | None:
    models = sorted(name for name in names if name.endswith(".gguf") and "mmproj" not in name)
    preferred = [name for kind in _PREFERRED_QUANTIZATIONS for name in models if kind in name.lower()]
    return next(iter(preferred or models), None)


def _download(repo: str, names: list[str]) -> Path:
    """Fetch files into the hub's own cache, and return the first."""
    from huggingface_hub import hf_hub_download

    print(f"Downloading {repo}. This is done once.", file=sys.stderr, flush=True)
    files = [hf_hub_download(repo, name) for name in names]
    return Path(files[0]).absolute()


def _convert(repo: str, names: list[str], target: Path) -> None:
    from huggingface_hub import hf_hub_download

    from lingloom.providers.local import conversion
    from lingloom.providers.local.weights import unconvertible

    sources = sorted(filter(_SOURCE_FILES.fullmatch, names))
    if not {"config.json", "tokenizer.json"} <= set(sources) or not any(".safetensors" in n for n in sources):
        raise unconvertible("it lacks config.json, tokenizer.json or safetensors weights")
    config = Path(hf_hub_download(repo, "config.json"))
    conversion.check_config(read_json(config))
    _download(repo, sources)
    conversion.convert(config.parent, target)
    with target.open("rb") as written:
        sync_file(written.fileno())

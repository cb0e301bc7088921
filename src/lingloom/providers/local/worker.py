"""The child process: fetches a model, then serves it with llama.cpp on a private Unix socket.

It writes one line of JSON to standard output, empty once it is ready or holding a refusal, and it ends when
its standard input closes. So it never outlives its parent, and llama.cpp's logs and crashes stay in here.
"""

import json
import os
import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path

from lingbase.errors import Refusal, describe_os_error
from lingbase.phrases import pack
from lingloom.providers.local.files import locate

PROMPT_CACHE_MB = 512


def main(model: str, models_dir: str, socket: str, context: str, job: str) -> None:
    to_parent = os.dup(1)
    os.dup2(2, 1)
    watcher = threading.Thread(target=_exit_with_parent, args=(socket,))
    watcher.start()
    report: dict[str, str] = {}
    try:
        _server = _serve(locate(model, Path(models_dir)), socket, int(context), job)
    except Exception as error:
        refusal = _as_refusal(error)
        report = {"code": refusal.code, "message": pack(refusal.message)}
    os.write(to_parent, json.dumps(report).encode() + b"\n")
    watcher.join()


def _exit_with_parent(socket: str) -> None:
    os.read(0, 1)
    shutil.rmtree(Path(socket).parent, ignore_errors=True)
    os._exit(0)


def _serve(file: Path, socket: str, context: int, job: str) -> object:
    with tempfile.TemporaryFile() as log, open(os.devnull, "wb") as nowhere:
        _send_output_to(log.fileno())
        import xllamacpp  # type: ignore[import-untyped]

        params = xllamacpp.CommonParams()
        params.model.path = str(file)
        params.hostnames = [socket]
        params.n_ctx = context
        if job == "embed":
            params.embedding = True
            params.n_parallel = 1
            params.n_batch = params.n_ubatch = context  # a text must be read in one pass
            params.cache_ram_mib = 0
        else:
            params.n_cache_reuse = 256  # dropping old history then shifts the cache, in place of a fresh read
            params.cache_ram_mib = PROMPT_CACHE_MB
        params.ui = False
        params.verbosity = 1  # errors only
        if hasattr(os, "sched_getaffinity") and (cores := len(os.sched_getaffinity(0))) != os.cpu_count():
            # llama.cpp counts the machine's cores, and crawls when it may use only some of them.
            params.cpuparams.n_threads = params.cpuparams_batch.n_threads = cores
        try:
            return xllamacpp.Server(params)
        except RuntimeError as error:
            deadline = time.monotonic() + 1
            while not os.fstat(log.fileno()).st_size and time.monotonic() < deadline:
                time.sleep(0.01)  # llama.cpp writes its log from a thread
            log.seek(0)
            first_error = log.readline().decode(errors="replace").partition(" E ")[2]
            raise Refusal("model_unsupported", "llama.cpp says: {}", first_error or error) from None
        finally:
            _send_output_to(nowhere.fileno())


def _send_output_to(descriptor: int) -> None:
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)


def _as_refusal(error: Exception) -> Refusal:
    from huggingface_hub.errors import GatedRepoError, OfflineModeIsEnabled, RepositoryNotFoundError

    if isinstance(error, Refusal):
        return error
    if isinstance(error, GatedRepoError):
        return Refusal("model_unavailable", "it is gated: accept its terms on the hub and set HF_TOKEN")
    if isinstance(error, RepositoryNotFoundError):
        return Refusal("model_not_found", "the hub has no such repository, or it is private")
    if isinstance(error, OfflineModeIsEnabled):
        return Refusal("model_unavailable", "it is not downloaded yet, and HF_HUB_OFFLINE is set")
    if isinstance(error, OSError) and error.filename:
        return Refusal("model_unavailable", describe_os_error(error).message)
    return Refusal("model_unavailable", "fetching it failed with {}: {}", type(error).__name__, error)


if __name__ == "__main__":
    main(*sys.argv[1:])

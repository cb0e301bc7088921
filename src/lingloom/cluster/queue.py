"""The job queue. This is the only module that knows it is PgQueuer.

A job only tells a worker to claim a turn, and is over once it is picked. The turn itself is in the log, so
a job may be lost or doubled, and the queue's tables need not survive a crash.
"""

import json
import uuid
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

from pgqueuer import PsycopgDriver, Queries
from pgqueuer.adapters.persistence import qb
from pgqueuer.domain.settings import DBSettings, Durability
from pgqueuer.domain.types import Channel, QueueEntrypoint, QueueManagerId
from pgqueuer.ports.repository import EntrypointExecutionParameter
from psycopg import AsyncConnection

from lingloom.text import to_json

CHANNEL = "lingloom_queue"
_ENTRYPOINT = QueueEntrypoint("turn")
_UNLIMITED = {_ENTRYPOINT: EntrypointExecutionParameter(concurrency_limit=0)}
_PICK_AGAIN_AFTER = timedelta(minutes=1)
# Every name is given, or PgQueuer would take it from variables as common as CHANNEL and FUNCTION.
_SETTINGS = DBSettings(
    prefix="",
    db_schema="lingloom_queue",
    channel=Channel(CHANNEL),
    function="changed",
    trigger="changed",
    queue_table="jobs",
    queue_table_log="job_log",
    queue_status_type="job_status",
    statistics_table="job_statistics",
    schedules_table="job_schedules",
    durability=Durability.volatile,
)


class Job(NamedTuple):
    turn_id: int
    conversation: str
    follower: str
    ticket: int


def announces_jobs(payload: str) -> bool:
    """Whether a notification on `CHANNEL` means new work. Finishing a job sends one too."""
    return '"insert"' in payload


class JobQueue:
    def __init__(self, session: AsyncConnection[Any]) -> None:
        self._id = QueueManagerId(uuid.uuid4())
        self._queries = Queries(
            PsycopgDriver(session),
            qbe=qb.QueryBuilderEnvironment(_SETTINGS),
            qbq=qb.QueryQueueBuilder(_SETTINGS),
        )

    async def install(self) -> None:
        """Create the queue's schema, or bring it to this release's. Safe when two run at once."""
        if (await self._queries.plan_upgrade()).statements:
            await self._queries.upgrade()

    async def put(self, jobs: list[Job]) -> None:
        payloads: list[bytes | None] = [to_json(job).encode() for job in jobs]
        await self._queries.enqueue([str(_ENTRYPOINT)] * len(jobs), payloads, [0] * len(jobs))

    async def take(self, limit: int, start: Callable[[Job], None]) -> int:
        """Pass the oldest jobs to `start`, and return how many there were."""
        picked = await self._queries.dequeue(limit, _UNLIMITED, self._id, None, _PICK_AGAIN_AFTER)
        for job in picked:
            start(Job(*json.loads(job.payload or b"")))
        if picked:
            await self._queries.log_jobs([(job, "successful", None) for job in picked])
        return len(picked)

    async def forget_history(self) -> None:
        await self._queries.clear_queue_log(_ENTRYPOINT)

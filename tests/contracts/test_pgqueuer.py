"""What `lingloom.cluster.queue` assumes of PgQueuer."""

import asyncio
from contextlib import AsyncExitStack

import psycopg
import pytest

from lingloom.cluster.queue import CHANNEL, Job, JobQueue, announces_jobs
from tests.support.postgres import query

JOBS = [Job(number, f"对话 '{number}\"", "follower", number) for number in range(40)]


@pytest.fixture
async def connect(postgres_url):
    async with AsyncExitStack() as stack:

        async def session():
            opened = await psycopg.AsyncConnection.connect(postgres_url, autocommit=True)
            return await stack.enter_async_context(opened)

        yield session


@pytest.fixture
async def queues(connect):
    """Three processes that start at once on a new database."""
    opened = [JobQueue(await connect()) for _ in range(3)]
    await asyncio.gather(*(queue.install() for queue in opened))
    return opened


async def test_jobs_come_out_oldest_first_and_no_more_than_asked(queues):
    taken = []
    await queues[0].put(JOBS)
    assert await queues[1].take(3, taken.append) == 3
    assert taken == JOBS[:3]


async def test_each_job_goes_to_one_taker_and_leaves_nothing_behind(queues, postgres_url):
    taken = []
    await queues[0].put(JOBS)
    while sum(await asyncio.gather(*(queue.take(4, taken.append) for queue in queues))):
        pass
    assert sorted(taken) == JOBS
    await queues[0].forget_history()
    for table in ("jobs", "job_log", "job_statistics"):
        assert query(postgres_url, f"SELECT * FROM lingloom_queue.{table}") == []


async def test_only_new_jobs_are_announced_and_once_for_a_batch(queues, connect):
    listener = await connect()
    await listener.execute(f"LISTEN {CHANNEL}")
    await queues[0].put(JOBS)
    await queues[1].take(40, lambda job: None)
    heard = [announces_jobs(note.payload) async for note in listener.notifies(timeout=60, stop_after=2)]
    assert heard == [True, False]


async def test_its_tables_are_unlogged_and_stay_out_of_ours(queues, postgres_url):
    tables = """
        SELECT DISTINCT relnamespace::regnamespace::text, relpersistence FROM pg_class
        WHERE relkind = 'r' AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema')
    """
    assert query(postgres_url, tables) == [("lingloom_queue", "u")]


async def test_an_earlier_schema_is_brought_up_to_date_with_its_jobs(queues, postgres_url):
    await queues[0].put(JOBS[:1])
    query(postgres_url, "ALTER TABLE lingloom_queue.jobs DROP COLUMN attempts")
    await queues[1].install()
    assert await queues[1].take(5, lambda job: None) == 1


async def test_a_lost_session_raises_and_does_not_hang(connect, queues, postgres_url):
    session = await connect()
    query(postgres_url, "SELECT pg_terminate_backend(%s, 60000)", session.info.backend_pid)
    with pytest.raises(psycopg.OperationalError):
        await JobQueue(session).take(1, print)

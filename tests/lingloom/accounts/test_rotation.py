import os

import pytest

from lingbase.errors import Refusal
from lingloom import Loom
from lingloom.settings import Settings
from lingloom.specs import ConnectionSpec
from lingloom.store.vault import Vault

TOKEN = "the-token-of-the-model-service"
OLD, NEW = "old-" + "1" * 40, "new-" + "2" * 40


async def store_token(loom, service, name="main"):
    service.token = TOKEN
    await loom.catalog.save_connection(name, ConnectionSpec(kind="openai", base_url=service.url), TOKEN)


async def tokens_work(*names, **settings):
    async with Loom(settings=Settings.load(**settings)) as loom:
        return [await loom.catalog.models(name) for name in names] == [["stand-in"]] * len(names)


@pytest.mark.databases("sqlite")
async def test_a_generated_key_is_replaced_under_a_running_server(home, service):
    async with Loom() as running, Loom() as command:
        await store_token(running, service)
        old = (home / "master.key").read_text()
        assert await command.accounts.rotate_master_key() == (1, home / "master.key")
        await store_token(running, service, "later")
        assert await running.catalog.models("main")
    assert (home / "master.key").stat().st_mode & 0o777 == 0o600
    assert await tokens_work("main", "later")
    with pytest.raises(Refusal, match="does not open"):
        await tokens_work("main", master_key=old)


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize("step", [(Vault, "seal"), (os, "replace")], ids=["before the commit", "after it"])
async def test_a_rotation_that_is_cut_short_loses_nothing(home, service, monkeypatch, step):
    def cut(*_):
        raise OSError("cut short")

    async with Loom() as loom:
        await store_token(loom, service)
        with monkeypatch.context() as patched:
            patched.setattr(*step, cut)
            with pytest.raises(OSError, match="cut short"):
                await loom.accounts.rotate_master_key()
    async with Loom() as loom:
        await store_token(loom, service, "later")
        assert await tokens_work("main", "later")
        await loom.accounts.rotate_master_key()
    assert [path.name for path in home.glob("master.key*")] == ["master.key"]
    assert await tokens_work("main", "later")


async def test_a_key_from_the_environment_moves_to_the_new_variable(home, service, monkeypatch):
    monkeypatch.setenv("LINGLOOM_MASTER_KEY", OLD)
    async with Loom() as loom:
        await store_token(loom, service)
        for new, said in (("", "set LINGLOOM_NEW_MASTER_KEY"), ("short", "under 32"), (OLD, "in use")):
            monkeypatch.setenv("LINGLOOM_NEW_MASTER_KEY", new)
            with pytest.raises(Refusal, match=said):
                await loom.accounts.rotate_master_key()
        monkeypatch.setenv("LINGLOOM_NEW_MASTER_KEY", NEW)
        assert await loom.accounts.rotate_master_key() == (1, None)
        assert await tokens_work("main")
        monkeypatch.delenv("LINGLOOM_NEW_MASTER_KEY")
        with pytest.raises(Refusal, match="does not open"):  # it must not seal under the key that it has
            await store_token(loom, service, "later")
    assert await tokens_work("main", master_key=NEW)

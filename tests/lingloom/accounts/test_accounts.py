import asyncio

import pytest

from lingbase.errors import Refusal
from lingloom import Loom
from lingloom.accounts import sessions
from lingloom.records import Caller
from lingloom.settings import Settings
from lingloom.times import now_ms

PASSWORD = "a long enough password"


async def code_of(awaitable):
    with pytest.raises(Refusal) as refused:
        await awaitable
    return refused.value.code


async def test_users_are_added_found_changed_and_audited(accounts):
    as_ada = accounts.acting_as("ada")
    user, generated = await accounts.add_user(" Ａda ", display_name="Ada  L", group="Maths", role="admin")
    assert (user.name, user.display_name, user.group) == ("ada", "Ada L", "Maths")
    assert (await accounts.sign_in("ADA", generated, "here")).user == user
    assert (await as_ada.add_user("张三", PASSWORD, daily_tokens=5)).password is None
    changed = await as_ada.update_user("张三", group="Maths", daily_tokens=None)
    assert (changed.group, changed.daily_tokens) == ("Maths", None)
    assert await accounts.groups() == [("Maths", True, 2)]
    page = await accounts.users("math", limit=1, offset=1)
    assert (page.items, page.total, (await accounts.users("%")).total) == ([changed], 2, 0)
    await as_ada.delete_user("张三")
    trail = [(entry.actor, entry.action) for entry in (await accounts.audit("张三")).items]
    assert trail == [("ada", "user.delete"), ("ada", "user.update"), ("ada", "user.create")]
    assert PASSWORD not in str(await accounts.audit())


async def test_bad_values_are_refused_and_leave_no_trace(accounts):
    before = await accounts.audit()
    for name, fields, code in (
        ("Admin", {}, "user_exists"),
        ("two words", {}, "invalid_name"),
        ("=cmd", {}, "invalid_name"),
        ("a\x00\ud800", {}, "invalid_name"),
        ("a" * 129, {}, "invalid_name"),
        ("ada", {"password": "short"}, "weak_password"),
        ("ada", {"role": "root"}, "invalid_role"),
        ("ada", {"group": "new", "daily_tokens": -1}, "invalid_cap"),
        ("ada", {"display_name": "\x1b[31m"}, "invalid_name"),
    ):
        assert await code_of(accounts.add_user(name, **fields)) == code
    assert (await accounts.audit(), await accounts.groups()) == (before, [])
    with pytest.raises(Refusal, match="Did you mean 'admin'"):
        await accounts.user("admn")


async def test_the_last_admin_cannot_be_lost(accounts):
    await accounts.add_user("ada", role="admin", group="staff")
    demoted = await asyncio.gather(
        accounts.update_user("admin", role="user"),
        accounts.update_user("ada", role="user"),
        return_exceptions=True,
    )
    assert demoted[1].code == "cannot_demote_last_admin"
    assert await code_of(accounts.update_user("ada", active=False)) == "cannot_disable_last_admin"
    assert await code_of(accounts.set_group_active("staff", False)) == "cannot_disable_last_admin"
    assert await code_of(accounts.delete_user("ada")) == "cannot_delete_last_admin"
    assert await code_of(accounts.acting_as("ada").delete_user("ada")) == "cannot_delete_current_user"
    assert (await accounts.user("ada")).as_caller().is_admin


async def test_a_user_with_conversations_is_not_deleted(loom):
    await loom.accounts.add_user("ada")
    await loom.ask("solo", "Hello", caller=Caller(user="ada"))
    assert await code_of(loom.accounts.delete_user("ada")) == "user_in_use"


async def test_sessions_end_for_good_with_a_new_password_or_disabling(accounts, monkeypatch):
    await accounts.add_user("ada", PASSWORD, group="class")

    async def off_and_on(switch):
        await switch(False)
        assert await code_of(accounts.sign_in("ada", PASSWORD, "here")) == "user_disabled"
        await switch(True)

    async def expire():
        monkeypatch.setattr(sessions, "now_ms", lambda: now_ms() + sessions.SESSION_SECONDS * 1000)

    for end in (
        lambda: accounts.reset_password("ada", PASSWORD),
        lambda: accounts.change_password("ada", PASSWORD, PASSWORD, "there"),
        lambda: off_and_on(lambda on: accounts.update_user("ada", active=on)),
        lambda: off_and_on(lambda on: accounts.set_group_active("class", on)),
        expire,
    ):
        user, token = await accounts.sign_in("ada", PASSWORD, "here")
        assert await accounts.session_user(token) == user
        await end()
        assert await code_of(accounts.session_user(token)) == "invalid_session"


async def test_the_throttle_holds_across_servers_and_passes_after_a_minute(accounts, monkeypatch):
    await accounts.add_user("ada", PASSWORD)
    await asyncio.gather(*(accounts.sign_in("ada", PASSWORD, "here") for _ in range(11)))
    async with Loom() as other:
        guesses = (code_of(one.sign_in("ada", "guess", "here")) for one in [accounts, other.accounts] * 8)
        assert sorted(await asyncio.gather(*guesses)) == ["too_many_logins"] * 6 + ["wrong_password"] * 10
    monkeypatch.setattr(sessions, "now_ms", lambda: now_ms() + 60_000)
    await accounts.sign_in("ada", PASSWORD, "here")


async def test_one_password_on_many_names_is_throttled_and_a_classroom_is_not(accounts, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_FAILED_NAMES", 10)
    monkeypatch.setattr(sessions, "THROTTLE_MS", 3_600_000)
    pupils = [await accounts.add_user(f"pupil{number}") for number in range(24)]
    for user, password in pupils[:12]:
        assert await code_of(accounts.sign_in(user.name, "a typing error", "2001:db8::1")) == "wrong_password"
        await accounts.sign_in(user.name, password, "2001:db8::1")
    await asyncio.gather(*(accounts.sign_in(user.name, password, "2001:db8::1") for user, password in pupils))

    guesses = (code_of(accounts.sign_in(f"pupil{n}", "summer", f"2001:db8:2::{n + 1}")) for n in range(24))
    assert sorted(await asyncio.gather(*guesses)) == ["too_many_logins"] * 14 + ["wrong_password"] * 10
    await accounts.sign_in("pupil0", pupils[0].password, "2001:db8:1::1")


async def test_mistyped_names_lock_nobody_out_while_others_get_in(accounts, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_FAILED_NAMES", 3)
    monkeypatch.setattr(sessions, "NAMES_FOR_EACH_SUCCESS", 2)
    monkeypatch.setattr(sessions, "THROTTLE_MS", 3_600_000)
    for number in range(3):
        user, password = await accounts.add_user(f"pupil{number}")
        for typed in (f"pupil {number}", f"pupil{number}@school"):
            assert await code_of(accounts.sign_in(typed, password, "school")) == "wrong_password"
        for _ in range(2):  # someone who has an account gains no guesses by signing in again
            await accounts.sign_in(user.name, password, "school")
    codes = [await code_of(accounts.sign_in(f"guess{n}", "summer", "school")) for n in range(4)]
    assert codes == ["wrong_password"] * 3 + ["too_many_logins"]


async def test_a_key_acts_as_its_user_until_it_is_revoked(loom):
    accounts = loom.accounts
    await accounts.add_user("ada", group="class")
    key, secret = await accounts.create_key("ada", label="laptop")
    caller = await accounts.key_caller(secret)
    assert caller == Caller(user="ada", group="class", key_id=key.id)
    await accounts.update_key(
        key.prefix, daily_tokens=(await loom.ask("solo", "Hello", caller=caller)).usage.total
    )
    assert await code_of(loom.ask("solo", "Hello", caller=caller)) == "daily_cap"
    await accounts.set_group_active("class", False)
    assert await code_of(accounts.key_caller(secret)) == "user_disabled"
    await accounts.revoke_key(secret)
    assert await code_of(accounts.key_caller(secret)) == "invalid_api_key"
    assert (await accounts.keys("ada", search="LAP")).items[0].revoked_at
    assert await code_of(accounts.revoke_key(10**30)) == "key_not_found"


@pytest.mark.databases("sqlite")
async def test_no_password_key_or_session_is_stored_as_it_is(accounts, home):
    await accounts.add_user("ada", PASSWORD)
    _, token = await accounts.sign_in("ada", PASSWORD, "here")
    await code_of(accounts.sign_in("a-password-in-the-wrong-box", "", "here"))
    _, key = await accounts.create_key("ada")
    stored = b"".join(path.read_bytes() for path in (home / "lingloom.db", home / "lingloom.db-wal"))
    assert b"$argon2id$" in stored
    assert not [s for s in (PASSWORD, token, key, "a-password-in-the-wrong-box") if s.encode() in stored]


async def test_the_admin_password_is_generated_once_and_follows_a_changed_variable(accounts):
    async def start(password):
        async with Loom(settings=Settings.load(admin_password=password)) as loom:
            return await loom.accounts.ensure_admin_password()

    await accounts.sign_in("admin", await start(None), "here")
    assert [await start(None), await start(PASSWORD)] == [None, None]
    await accounts.change_password("admin", PASSWORD, "changed in the browser", "here")
    await start(PASSWORD)
    await accounts.sign_in("admin", "changed in the browser", "here")
    await start("a new value for it")
    await accounts.sign_in("admin", "a new value for it", "here")
    assert [await code_of(start(weak)) for weak in ("change-me-please", "short")] == [
        "weak_secret",
        "weak_password",
    ]

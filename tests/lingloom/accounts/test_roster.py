import pytest

from lingbase.errors import Refusal
from lingloom import Loom
from lingloom.accounts.roster_plan import Answers
from lingloom.accounts.rosters import read_roster
from tests.support.files import docx, xlsx
from tests.support.rosters import import_roster, parsed

PEOPLE = [("s01", {"display_name": "张三", "group": "一班"}), ("s02", {"display_name": "Li, Si"})]


def parse(text):
    return [(person.name, person.fields) for person in parsed(text).people]


async def listed(accounts):
    return [(user.name, user.group) for user in (await accounts.users()).items if user.name != "admin"]


@pytest.mark.parametrize(
    "text",
    [
        'name,display name,group\ns01,张三,一班\ns02,"Li, Si",\n',
        "\ufeffName;Display_Name;GROUP\r\nS01;张三;一班\r\n;;\r\ns02;Li, Si\r\n",
        "sep=;\nname;display name;group\rs01;张三;一班\rs02;Li, Si;",
        "2027 级名单\t\t\n\n序号\t姓 名\t学号（必填）\t班级\n1\t张三\ts01\t一班\n2\tLi, Si\tｓ０２\t\n",
        'Name,,\n,,\nUsername, Name, Class\n s01 , 张三 ,一班\ns02, "Li, Si",\ns01,张三,一班\n',
        "用户名，显示名，分组\ns01，张三，一班\n用户名，显示名，分组\ns02，Li, Si\n",
        'No.,Student No.,Student Name,"Class\n(2027)",Role\n1,s01,张三,一班,user\n2,s02,"Li, Si",,\nTotal,2',
        '一班名单\n学号,姓名,班级\ns01,张三,一班\n其他名单\n姓名,学号\n"Li, Si",s02\n合计：2人\n',
    ],
)
def test_rosters_as_people_save_them_read_alike(text):
    assert parse(text) == PEOPLE


@pytest.mark.parametrize(
    ("text", "name", "fields"),
    [
        ("First name,Last name,Email,Class\nAda,King,A@x.org,7", "a@x.org", ("Ada King", "7")),
        ("Name,E-mail,Homeroom\nAda King,a@x.org,7.0", "a@x.org", ("Ada King", "7")),
        ("Surname,Name,Form\nO'Neil,Mary Ann,7", "mary.ann.oneil", ("Mary Ann O'Neil", "7")),
        ("学号,姓,名,班\n2024001.0,王,芳,7", "2024001", ("王芳", "7")),
        ('ID,Name,Class\n="0012",Ada,7', "0012", ("Ada", "7")),
        ('学号,姓名,班级\n"2,024,001",Jose\u0301,7', "2024001", ("José", "7")),
        ("ID,Student,Class\n1,Ada,7", "ada", ("Ada", "7")),
        ("login,name,role,group\nada,Ada,student,First", "ada", ("Ada", "First")),
    ],
)
def test_a_schools_columns_are_read_as_meant(text, name, fields):
    assert parse(text) == [(name, dict(zip(("display_name", "group"), fields, strict=True)))]


def test_a_column_of_caps_is_read_however_numbers_are_written():
    caps = ["50000", "50,000", "50 000", "50000.0", "5万", "50K", "5.00E+04", "none", ""]
    people = parse("name;每日上限\n" + "\n".join(f"u{n};{cap}" for n, cap in enumerate(caps)))
    assert [fields.get("daily_tokens", "kept") for _, fields in people] == [50_000] * 7 + [None, "kept"]


async def test_a_workbook_is_read_sheet_by_sheet_and_says_what_it_left_out(home):
    header = ["学号", "姓名", "班级", "性别"]
    first = [["名单"], [], header, [2024001.0, "王芳", "一班", "女"], [2024002, "李 四"], ["合计", 2]]
    book = xlsx(
        merged=["C4:C5"], 一=first, 说明=[["请勿外传"]], 二=[header[::-1], ["女", "二班", "王芳", "007"]]
    )
    async with Loom() as loom:
        found = await read_roster(loom.reader, book, "a.xlsx")
        with pytest.raises(Refusal, match=r"a\.docx cannot be read"):
            await read_roster(loom.reader, docx("A", "b", []), "a.docx")
    assert [(p.place, p.name, p.fields["group"]) for p in found.people] == [
        ("一, row 4", "2024001", "一班"),
        ("一, row 5", "2024002", "一班"),
        ("二, row 2", "007", "二班"),
    ]
    assert found.columns == list(zip(header, ["name", "display_name", "group", None], strict=True))
    assert found.left_out == ["说明", "一, row 6: 合计 2"]


async def test_namesakes_in_one_roster_are_two_people_and_stay_so(accounts):
    await import_roster(accounts, "姓名,班级\n王芳,一班\n王芳,一班\n王芳,二班\n")
    assert await listed(accounts) == [("王芳", "一班"), ("王芳2", "一班"), ("王芳3", "二班")]
    again = await import_roster(accounts, "姓名,班级\n王芳,二班\n王芳,一班\n王芳,一班\n")
    assert [user.name for user in again.unchanged] == ["王芳3", "王芳", "王芳2"]
    with pytest.raises(Refusal, match="not clear who has moved"):
        await accounts.rosters.apply(parsed("姓名,班级\n王芳,三班\n"), Answers("move"))


async def test_a_namesake_in_another_group_is_a_question(accounts):
    await import_roster(accounts, "name,class\n王芳,一班\nAda King,一班\n")
    second = parsed("name,class\n王芳,二班\nAda King,二班\n")
    with pytest.raises(Refusal, match="line 2: 王芳 is in 一班, and listed in 二班"):
        await accounts.rosters.apply(second)
    with pytest.raises(Refusal, match="no question about '王方'"):
        await accounts.rosters.apply(second, Answers("move", ["王方"]))
    (added,) = (await accounts.rosters.apply(second, Answers("move", ["王芳"]))).created
    assert added.user.display_name == "王芳"
    assert await listed(accounts) == [("ada.king", "二班"), ("王芳", "一班"), ("王芳2", "二班")]


async def test_numbers_that_start_again_in_each_class_do_not_take_over_accounts(accounts):
    await import_roster(accounts, "学号,姓名,班级\n1,王芳,一班\n")
    with pytest.raises(Refusal, match="the user 1 is 王芳 in 一班"):
        await import_roster(accounts, "学号,姓名,班级\n1,李明,二班\n")


async def test_a_preview_changes_nothing_and_an_outdated_one_is_not_applied(accounts):
    await import_roster(accounts, "name,group\nada,one\nbob,one\ncy,one\n")
    before, changed = await listed(accounts), parsed("name,group,cap\nada,two\nbob,ONE\ncy,,9\ndi,two\n")
    preview = await accounts.rosters.preview(changed)
    assert [change.action for change in preview.changes] == ["move", "keep", "update", "add"]
    assert await listed(accounts) == before
    await accounts.update_user("bob", group="three")
    with pytest.raises(Refusal, match="changed since the preview"):
        await accounts.rosters.apply(changed, version=preview.version)
    await accounts.rosters.apply(changed, version=(await accounts.rosters.preview(changed)).version)
    assert (await accounts.user("cy")).daily_tokens == 9


async def test_a_whole_group_gets_new_passwords_and_nobody_else(accounts):
    ada, bob = (await import_roster(accounts, "name,group\nada,One\nbob,two\n")).created
    await accounts.add_user("teacher", role="admin", group="one")
    session = await accounts.sign_in("ada", ada.password, "here")
    (new,) = await accounts.rosters.reset_passwords("one")
    await accounts.sign_in("ada", new.password, "here")
    await accounts.sign_in("bob", bob.password, "here")
    with pytest.raises(Refusal):
        await accounts.session_user(session.token)
    with pytest.raises(Refusal, match="no group 'three'"):
        await accounts.rosters.reset_passwords("three")


def test_a_column_of_chinese_names_is_enough():
    assert parse("姓名\n张三\n李　四\n") == [("张三", {}), ("李四", {})]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("s01,张三,一班\n", "no header"),
        ("name,group\n,\n", "nobody"),
        ("name,group\nada,a\nADA,b\n,c\n", "line 3: 'ada' is also on line 2.*\n.*line 4"),
        ("name,display name\nada,Lovelace, Ada\n", "line 2: 'Ada' is past the last column"),
        ("学号\n2.02701E+11\n", "rounded"),
        ("name,display name\nada l,Ada\n", "not a valid user name"),
        ("学号\n2024001\nnan\n", "missing number"),
        ("name,class,Class\nada,a,b\n", "Two columns are headed 'class'"),
        ("name,cap\nada,50.000\nbob,-1\n", "line 2: '50.000' is not clear.*\n.*line 3"),
        ('name,display name\nada,"Ada\nbob,Bob\n', "quotation mark"),
        ("name\n" + "".join(f"u{n}\n" for n in range(20_001)), "over 20,000"),
    ],
    ids=range(11),
)
def test_a_doubtful_roster_is_refused_with_the_cause(text, said):
    with pytest.raises(Refusal, match=said):
        parse(text)


async def test_importing_again_updates_people_and_keeps_their_passwords(accounts):
    first = await import_roster(accounts, "name,group\nada,one\nbob,one\n")
    second = await import_roster(accounts, "name,group\nada,two\nbob,\ncy,two\n")
    assert [user.name for user, _ in second.created] == ["cy"]
    assert [[(u.name, u.group) for u in part] for part in second[1:]] == [[("ada", "two")], [("bob", "one")]]
    for user, password in first.created + second.created:
        await accounts.sign_in(user.name, password, "here")


async def test_a_roster_that_fails_halfway_changes_nothing(accounts):
    await accounts.add_user("old", group="gone")
    await accounts.set_group_active("gone", False)
    with pytest.raises(Refusal, match="no active admin"):
        await import_roster(accounts, "name,group\nada,new\nadmin,gone\n")
    assert (await accounts.users()).total == 2


async def test_a_group_is_one_group_however_it_is_typed(accounts):
    await import_roster(accounts, "name,group\nada,Class A\nbob,class a\n")
    await accounts.add_user("cy", group="CLASS Ａ")
    assert len((await import_roster(accounts, "name,group\nada,CLASS A\n")).unchanged) == 1
    assert (await accounts.users(group="class A")).total == 3
    assert await accounts.set_group_active("class a", False) == ("Class A", False, 3)
    assert len(await accounts.groups()) == 1

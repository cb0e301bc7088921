import pytest

from lingbase.errors import Refusal
from lingloom.accounts.roster import parse

PEOPLE = [("s01", {"display_name": "张三", "group": "一班"}), ("s02", {"display_name": "Li, Si"})]


@pytest.mark.parametrize(
    "text",
    [
        'name,display name,group\ns01,张三,一班\ns02,"Li, Si",\n',
        "\ufeffName;Display_Name;GROUP\r\nS01;张三;一班\r\n;;\r\ns02;Li, Si\r\n",
        "sep=;\nname;display name;group\rs01;张三;一班\rs02;Li, Si;",
        "2027 级名单\t\t\n\n序号\t姓 名\t学号（必填）\t班级\n1\t张三\ts01\t一班\n2\tLi, Si\tｓ０２\t\n",
        'Name,,\n,,\nUsername, Name, Class\n s01 , 张三 ,一班\ns02, "Li, Si",\ns01,张三,一班\n',
        "用户名，显示名，分组\ns01，张三，一班\n用户名，显示名，分组\ns02，Li, Si\n",
    ],
)
def test_rosters_as_people_save_them_read_alike(text):
    assert parse(text, "roster") == PEOPLE


def test_a_column_of_chinese_names_is_enough():
    assert parse("姓名\n张三\n李　四\n", "roster") == [("张三", {}), ("李四", {})]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("s01,张三,一班\n", "no header"),
        ("name,group\n,\n", "nobody"),
        ("name,group\nada,a\nADA,b\n,c\n", "line 3: 'ada' is also on line 2.*\n.*line 4"),
        ("name,display name\nada,Lovelace, Ada\n", "line 2: 'Ada' is past the last column"),
        ("学号\n2.02701E+11\n", "rounded"),
        ('name,display name\nada,"Ada\nbob,Bob\n', "quotation mark"),
        ("name\n" + "".join(f"u{n}\n" for n in range(20_001)), "over 20,000"),
    ],
    ids=range(7),
)
def test_a_doubtful_roster_is_refused_with_the_cause(text, said):
    with pytest.raises(Refusal, match=said):
        parse(text, "roster")


async def test_importing_again_updates_people_and_keeps_their_passwords(accounts):
    first = await accounts.import_roster("name,group\nada,one\nbob,one\n")
    second = await accounts.import_roster("name,group\nada,two\nbob,\ncy,two\n")
    assert [user.name for user, _ in second.created] == ["cy"]
    assert [[(u.name, u.group) for u in part] for part in second[1:]] == [[("ada", "two")], [("bob", "one")]]
    for user, password in first.created + second.created:
        await accounts.sign_in(user.name, password, "here")


async def test_a_roster_that_fails_halfway_changes_nothing(accounts):
    await accounts.add_user("old", group="gone")
    await accounts.set_group_active("gone", False)
    with pytest.raises(Refusal, match="no active admin"):
        await accounts.import_roster("name,group\nada,new\nadmin,gone\n")
    assert (await accounts.users()).total == 2


async def test_a_group_is_one_group_however_it_is_typed(accounts):
    await accounts.import_roster("name,group\nada,Class A\nbob,class a\n")
    await accounts.add_user("cy", group="CLASS Ａ")
    assert len((await accounts.import_roster("name,group\nada,CLASS A\n")).unchanged) == 1
    assert (await accounts.users(group="class A")).total == 3
    assert await accounts.set_group_active("class a", False) == ("Class A", False, 3)
    assert len(await accounts.groups()) == 1

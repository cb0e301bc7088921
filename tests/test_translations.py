"""The catalogs hold exactly the text that the source can show to a Chinese reader."""

import ast
import errno
import json
import os
import re
from functools import cache
from pathlib import Path

import pytest

from lingloom.records import Status
from lingloom.templates import TEMPLATES

SOURCE = Path(__file__).parents[1] / "src"
CONSOLE, CHAT = SOURCE / "lingloom/web/console", SOURCE / "lingloom/web/chat"
PYTHON = SOURCE / "lingbase"

# Their refusals go to operators and programs. Only what they wrap in `Phrase` needs an entry.
ENGLISH_ONLY = (
    *("lingloom/cli/", "lingloom/mcp/", "lingloom/web/api/openai/", "lingloom/store/migrat"),
    *("lingloom/settings.py", "lingloom/testing.py", "lingloom/accounts/rotation.py"),
    *("lingloom/web/app.py", "lingloom/web/public_url.py", "lingloom/web/server.py"),
    *(f"lingloom/operations/{name}.py" for name in ("archive", "backup", "database", "doctor", "exporters")),
    *(f"lingloom/operations/{name}.py" for name in ("logs", "prune", "restore", "tracing")),
    *(f"lingloom/discuss/{name}.py" for name in ("codebase", "planning", "workdirs")),
)
# Of the work loop's refusals, the console can meet these.
WORK_CODES = {"no_question", "not_a_workdir", "not_retryable", "question_changed", "task_changed"}
SYSTEM_ERRORS = "EACCES ECONNREFUSED ECONNRESET EHOSTUNREACH EISDIR ENOENT ENOSPC ENOTDIR EPERM EROFS"

FIELD = re.compile(r"\{[^{}]*\}")
WORDS = re.compile(r"\b[A-Za-z]+:? [A-Za-z{]|\} [a-z]{2}")
CALL_OF_T = re.compile(r'\b(?:t|say)\(\s*("(?:[^"\\]|\\.)*")')


def catalog(folder):
    return json.loads((folder / "zh.json").read_bytes())


def is_english(annotation):
    return annotation is not None and "English" in re.findall(r"\w+", ast.unparse(annotation))


def last_name(node):
    return getattr(node, "id", None) or getattr(node, "attr", None)


def parameters_in(trees):
    """For the name of each function and class, the position and name of each `English` parameter."""
    found, heirs = {}, {}
    for node in (node for tree in trees for node in ast.walk(tree)):
        given = []
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not node.name.startswith("__"):
            given = [(each.arg, each.annotation) for each in node.args.args]
        elif isinstance(node, ast.ClassDef):
            makers = [each for each in node.body if getattr(each, "name", "") in ("__init__", "__new__")]
            given = [(each.arg, each.annotation) for maker in makers for each in maker.args.args]
            given = given or [(e.target.id, e.annotation) for e in node.body if isinstance(e, ast.AnnAssign)]
            if not makers and node.bases:
                heirs[node.name] = last_name(node.bases[0])
        for position, (name, annotation) in enumerate(
            each for each in given if each[0] not in ("self", "cls")
        ):
            if is_english(annotation):
                found.setdefault(node.name, set()).add((position, name))
    return {name: found[base] for name, base in heirs.items() if base in found} | found


def texts_in(node, scopes):
    """The literals and f-strings that an expression can stand for."""
    if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str)):
        yield node
    elif isinstance(node, ast.Name):
        for scope in scopes:
            for value in scope.get(node.id, ()):
                yield from texts_in(
                    value, [{k: v for k, v in each.items() if k != node.id} for each in scopes]
                )
    elif isinstance(
        node, ast.IfExp | ast.BoolOp | ast.BinOp | ast.Dict | ast.Tuple | ast.Starred | ast.Subscript
    ):
        names = ("body", "orelse", "left", "right", "value")
        for part in [
            *getattr(node, "values", getattr(node, "elts", ())),
            *(getattr(node, name, None) for name in names),
        ]:
            yield from texts_in(part, scopes)


def assignments(nodes):
    found = {}
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            for target in getattr(node, "targets", None) or [node.target]:
                found.setdefault(getattr(target, "id", None), []).append(node.value)
    return found


def calls_in(node, scopes, base=None):
    """Each call, with the name of what it calls and the assignments that it can see."""
    if isinstance(node, ast.ClassDef) and node.bases:
        base = last_name(node.bases[0])
    elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        scopes = [assignments(ast.walk(node)), *scopes]
    elif isinstance(node, ast.Call):
        yield node, base if last_name(node.func) == "__init__" else last_name(node.func), scopes
    for child in ast.iter_child_nodes(node):
        yield from calls_in(child, scopes, base)


def template_of(text):
    parts = getattr(text, "values", [text])
    return "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in parts)


def read_call(call, parameters, scopes):
    """The templates that a call names, and its mistakes."""
    templates, mistakes = set(), []
    for position, name in parameters:
        given = call.args[position : position + 1] + [
            each.value for each in call.keywords if each.arg == name
        ]
        is_last = position == max(parameters)[0]
        values = call.args[position + 1 :] if is_last and name in ("template", "message", "cause") else []
        for text in (text for each in given for text in texts_in(each, scopes)):
            if isinstance(text, ast.Constant):
                templates.add(text.value)
            elif WORDS.search(template_of(text)):
                mistakes.append(f"an f-string cannot be translated: {ast.unparse(text)}")
        for text in (text for each in values for text in texts_in(each, scopes)):
            if WORDS.search(template_of(text)):
                mistakes.append(f"words in a value need a Phrase: {ast.unparse(text)}")
        for text in given:
            fields = FIELD.findall(text.value) if isinstance(text, ast.Constant) else ()
            if fields and len(fields) != len(values) and not any(isinstance(v, ast.Starred) for v in values):
                mistakes.append(f"{len(values)} values for {text.value!r}")
    return templates, mistakes


def is_shown(call, file):
    if file.startswith("lll/"):
        return any(getattr(code, "value", None) in WORK_CODES for code in call.args[:1])
    return not file.startswith(ENGLISH_ONLY)


def read_python(sources):
    """The templates that need an entry, and the mistakes that would leave a reader with English."""
    trees = {name: ast.parse(text) for name, text in sources.items()}
    parameters, templates, mistakes = parameters_in(trees.values()), set(), []
    parameters["_replace"] = {(0, "advice")}
    for name, tree in trees.items():
        for node in tree.body:
            if isinstance(node, ast.AnnAssign) and is_english(node.annotation):
                templates |= {
                    text.value for text in texts_in(node.value, []) if isinstance(text, ast.Constant)
                }
        for call, called, scopes in calls_in(tree, [assignments(tree.body)]):
            if called in parameters and (called == "Phrase" or is_shown(call, name)):
                named, wrong = read_call(call, parameters[called], scopes)
                templates |= named
                mistakes += (f"{name}:{call.lineno}: {each}" for each in wrong)
    return templates, mistakes


@cache
def python_source():
    return {path.relative_to(SOURCE).as_posix(): path.read_text() for path in SOURCE.rglob("*.py")}


def texts_of_pages(paths):
    return {json.loads(text) for path in paths for text in CALL_OF_T.findall(path.read_text())}


def scripts_in(folder):
    return [path for path in folder.rglob("*.js") if not {"vendor", "katex"} & set(path.parts)]


@cache
def shown(folder):
    if folder != PYTHON:
        summaries = {template.summary for template in TEMPLATES.values() if folder == CONSOLE}
        return texts_of_pages(scripts_in(folder)) | summaries
    system = {os.strerror(getattr(errno, name)) for name in SYSTEM_ERRORS.split()}
    from_data = {
        *Status,
        "agent",
        "connection",
        "toolset",
        *system,
    }  # words that reach a phrase in a variable
    return read_python(python_source())[0] | texts_of_pages(SOURCE.rglob("*.html")) | from_data


each_catalog = pytest.mark.parametrize("folder", [PYTHON, CONSOLE, CHAT], ids=["python", "console", "chat"])


@each_catalog
def test_no_entry_is_missing(folder):
    missing = shown(folder) - catalog(folder).keys()
    assert sorted(text for text in missing if re.search("[A-Za-z]", FIELD.sub("", text))) == []


@each_catalog
def test_no_entry_is_unused(folder):
    assert [
        text for text in catalog(folder) if text not in shown(folder) and not text.startswith("term:")
    ] == []


@each_catalog
def test_the_chinese_has_every_field_of_its_english(folder):
    def fields(english):
        found = FIELD.findall(english)
        return {f"{{{position}}}" for position in range(len(found))} if folder == PYTHON else set(found)

    assert [text for text, zh in catalog(folder).items() if set(FIELD.findall(zh)) != fields(text)] == []


@each_catalog
def test_entries_are_sorted_one_to_a_line_so_that_changes_merge(folder):
    tidy = json.dumps(catalog(folder), ensure_ascii=False, indent=2, sort_keys=True)
    assert (folder / "zh.json").read_text().splitlines() == tidy.splitlines()


def test_no_refusal_is_worded_so_that_it_cannot_be_translated():
    assert read_python(python_source())[1] == []


@pytest.mark.parametrize(
    ("code", "mistake"),
    [
        ('raise Conflict("x", f"There is no {name}.")', "an f-string"),
        ('message = f"There is no {name}."; raise Refusal("x", message)', "an f-string"),
        ('raise Invalid(f"Agent {name}", [])', "an f-string"),
        ('raise Refusal("x", "It is {}.", "too long" if name else "")', "words in a value"),
        ('raise Refusal("x", "{} is {}.", name)', "1 values"),
    ],
)
def test_such_a_refusal_is_noticed(code, mistake):
    sources = {name: python_source()[name] for name in ("lingbase/errors.py", "lingloom/errors.py")}
    (found,) = read_python(sources | {"new.py": f"def refuse(name): {code}"})[1]
    assert found.startswith(f"new.py:1: {mistake}")


def test_every_template_and_role_has_a_chinese_name():
    words = {*TEMPLATES, *(role for template in TEMPLATES.values() for role in template.roles)}
    assert {f"term:{word}" for word in words} <= catalog(CONSOLE).keys()

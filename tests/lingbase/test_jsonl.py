import json
import random

import pytest

from lingbase.errors import Refusal
from lingbase.jsonl import CutOffLine, append_lines, encode_line, read_rows
from lingbase.limits import MAX_RECORD_BYTES


def random_value(rng, depth=0):
    text = "".join(rng.choices('ab "\\\n\r\t\0\x1f{}[],:é中\u2028\x85😀\ud800', k=rng.randrange(8)))
    plain = [text, None, True, False, rng.randint(-99, 99), rng.uniform(-1, 1) * 10 ** rng.randint(-30, 30)]
    if depth < 2:
        plain += [[random_value(rng, depth + 1) for _ in range(2)], {text: random_value(rng, depth + 1)}]
    return rng.choice(plain)


def random_row(rng):
    return {f"k{number}": random_value(rng) for number in range(rng.randint(1, 4))}


@pytest.mark.parametrize("seed", range(10))
def test_an_append_cut_at_any_byte_loses_no_other_row(tmp_path, seed):
    rng = random.Random(seed)
    before, torn, after = (random_row(rng) for _ in range(3))
    path, line = tmp_path / "log.jsonl", encode_line(torn)
    for cut in range(1, len(line) - 1):
        path.write_bytes(encode_line(before) + line[:cut])
        append_lines(path, [encode_line(after)], sync=False)
        first, second, third = read_rows(path)
        assert (first, third) == ((1, before), (3, after))
        assert isinstance(second[1], CutOffLine), line[:cut]


@pytest.mark.parametrize("seed", range(10))
def test_random_damage_spoils_only_its_own_line(tmp_path, seed):
    rng = random.Random(seed)
    path = tmp_path / "log.jsonl"
    for _ in range(50):
        rows = [random_row(rng) for _ in range(3)]
        lines = [bytearray(encode_line(row)) for row in rows]
        for _ in range(3):
            lines[1][rng.randrange(len(lines[1]) - 1)] = rng.choice([x for x in range(256) if x != 10])
        path.write_bytes(b"".join(lines))
        found = dict(read_rows(path))
        assert (found[1], found[3]) == (rows[0], rows[2])
        assert isinstance(found[2], dict) or f"{path} line 2" in found[2].message


def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_bytes('\ufeff{"a": "中"}\r\n\r\n  \r\n{"b": 2}'.encode())
    assert list(read_rows(path)) == [(1, {"a": "中"}), (4, {"b": 2})]


@pytest.mark.parametrize(
    "line", [b"[1]", b"{not json", b'{"a":1}}', b'{"a":"\xff"}', b"[" * 100_000, b'"cut']
)
def test_other_damage_is_not_taken_for_a_crash(tmp_path, line):
    path = tmp_path / "log.jsonl"
    path.write_bytes(line)
    ((_, problem),) = read_rows(path)
    assert type(problem) is Refusal
    assert "line 1" in problem.message


def test_a_line_over_the_limit_is_refused_and_the_next_is_read(tmp_path):
    just_under = {"a": "x" * (MAX_RECORD_BYTES - 9)}
    too_long = {"a": "x" * MAX_RECORD_BYTES * 2}
    with pytest.raises(Refusal, match="16 MB"):
        encode_line(too_long)
    path = tmp_path / "log.jsonl"
    path.write_bytes(json.dumps(too_long).encode() + b"\n" + encode_line(just_under))
    (_, problem), second = read_rows(path)
    assert problem.code == "too_large"
    assert second == (2, just_under)


def test_an_endless_line_is_refused_before_its_end():
    assert next(read_rows("/dev/zero"))[1].code == "too_large"

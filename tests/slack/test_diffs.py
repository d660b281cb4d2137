"""Commands and edits on a card, and the line that names an action."""

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.bot.slack.messages import action
from sayso.bot.slack.messages.diffs import diff
from sayso.bot.slack.messages.titles import title
from sayso.cli.hook.file_before import file_before
from sayso.gate.clock import now
from sayso.gate.request import FileBefore, Request, Terms

TEN = "".join(f"line {n}\n" for n in range(10))


def asked(tool, args, **more):
    terms = Terms(approvers=("U1",))
    return Request(id="r", code="K7Q2", tool=tool, args_json=json.dumps(args), terms=terms, created_at=now(), **more)


def lines(tool, args, **more):
    return action.action_blocks(asked(tool, args, **more))[0]["elements"][0]["elements"][0]["text"].split("\n")


def marked(drawn):
    return [line.strip() for line in drawn if line.lstrip().startswith(("+", "-"))]


@pytest.mark.parametrize("tool", ["Edit", "replace", "MultiEdit"])
@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        (TEN, TEN.replace("line 4", "line four"), ["- │ line 4", "+ │ line four"]),
        ("a\nb", "a\nb\nc", ["+ │ c"]),
        ("    x = 1", "\tx = 1", ["- │ ⟨4 spaces⟩x = 1", "+ │ ⟨tab⟩x = 1"]),
        ("a", "a ", ["- │ a", "+ │ a⟨space⟩"]),
        ("a\n", "a", ["- │ a", "+ │ a⟨no line break⟩"]),
        ("a\n", "a\r\n", ["- │ a", "+ │ a⟨U+000D⟩"]),
        ("a\r\nb\r\n", "a\r\nc\r\r\n", ["- │ b", "+ │ c⟨U+000D⟩"]),
        ("ab", "a\u200bb", ["- │ ab", "+ │ a⟨U+200B⟩b"]),
        ("", "x\n  - │ y", ["+ │ x", "+ │   - ⟨U+2502⟩ y"]),
        ("password=hunter2aa", "password=hunter2bb", ["- │ password=[masked]", "+ │ password=[masked]"]),
    ],
)
def test_an_edit_marks_what_changes_and_keeps_every_argument(tool, old, new, changes):
    edit = {"old_string": old, "new_string": new, "replace_all": True}
    drawn = lines(tool, {"file_path": "a.py", **({"edits": [edit]} if tool == "MultiEdit" else edit)})
    assert marked(drawn) == changes
    assert {'file_path: "a.py"', "replace_all: true"} <= {line.strip() for line in drawn}


def test_a_diff_says_once_that_its_lines_end_in_crlf():
    assert lines("Write", {"content": "a\r\nb\r\n"})[1:] == ["  content (lines end in CRLF):", "  + │ a", "  + │ b"]


def test_a_card_names_the_other_arguments_that_a_secret_hides_a_part_of():
    args = {"sql": "DELETE FROM t WHERE id=1 OR true", "table": "t", "word": "OR true"}
    assert "hides a part of `sql`, which" in str(action.action_blocks(asked("t", args, secret=("word",))))
    assert "hides" not in str(action.action_blocks(asked("t", args | {"word": "other"}, secret=("word",))))


def test_an_argument_with_the_diffs_name_hides_nothing():
    drawn = "\n".join(lines("Edit", {"old_string": "a1", "new_string": "b2", "old_string and new_string": "c3"}))
    assert all(each in drawn for each in ("a1", "b2", "c3"))


def test_a_write_says_what_it_does_to_the_file_that_the_hook_found(tmp_path):
    long = "".join(f"line {n}\n" for n in range(5000))
    (tmp_path / "long").write_text(long)
    (tmp_path / "binary").write_bytes(b"\xff\0")
    (tmp_path / "huge").write_text("x" * 200_000)
    for name, content, says, changes in [
        ("new", "a\n", "Write creates a new file", ["+ │ a"]),
        ("long", long.replace("line 77\n", ""), "Write overwrites a file of 48,890 bytes", ["- │ line 77"]),
        ("binary", "a", "Write overwrites a file of 2 bytes, which is not shown", ["+ │ a"]),
        ("huge", "a", "Write overwrites a file of 200,000 bytes, which is not shown", ["+ │ a"]),
        ("long/x", "a", "Write overwrites the file if there is one", ["+ │ a"]),
    ]:
        args = {"file_path": name, "content": content}
        drawn = lines("Write", args, file_before=file_before("Write", args, str(tmp_path)))
        assert (drawn[0], marked(drawn)) == (says, changes)
        assert len(drawn) < 14


def test_a_diff_that_is_too_long_for_the_card_is_a_diff_in_its_file():
    request = asked("Write", {"file_path": "a", "content": ""}, file_before=FileBefore(size=9, text="gone\n" * 2000))
    assert action.overflows(request)
    assert marked(action.overflow_text(request).split("\n")) == ["- │ gone"] * 2000


def test_a_notebooks_cell_and_a_patch_read_as_diffs(tmp_path):
    (tmp_path / "n.ipynb").write_text(json.dumps({"cells": [{"id": "c", "source": ["a\n", "b"]}]}))
    for mode, changes in ("replace", ["- │ b", "+ │ c"]), ("delete", ["- │ a", "- │ b"]):
        args = {"notebook_path": "n.ipynb", "cell_id": "c", "new_source": "a\nc", "edit_mode": mode}
        before = file_before("NotebookEdit", args, str(tmp_path))
        assert marked(lines("NotebookEdit", args, file_before=before)) == changes
    patch = "*** Begin Patch\n*** Update File: a\n@@\n x\n-y\n+z\n *** Delete File: b\n*** End Patch\n"
    drawn = lines("apply_patch", {"command": patch})
    assert (marked(drawn), "  » │  *** Delete File: b" in drawn) == (["- │ y", "+ │ z"], True)


@given(*[st.lists(st.sampled_from(["a\n", "b\n", "c\n", "d\n", "\n"]), max_size=12)] * 2)
def test_a_diff_holds_both_texts_whole(a, b):
    found = diff(*["".join(a), "".join(b)] * 2)
    assert [[text for marker, text in found if marker != other] for other in "+-"] == [a, b]


def test_a_command_is_drawn_as_a_shell_would_read_it():
    assert lines("Bash", {"cwd": "/", "command": 'echo "a"\n$ ls'}, shell="command") == [
        *("Bash", '  $ echo "a"', "  │ $ ls", '  cwd: "/"')
    ]
    words = ["A=b", "a b", "", "$(x)", "it's"]
    line = lines("run", {"command": words}, shell="command")[1].removeprefix("  $ ")
    assert (shlex.split(line), line.startswith("'A=b' ")) == (words, True)


def test_titles_lead_with_the_masked_action_and_tell_like_ones_apart():
    padding = {f"field{n}": "value" for n in range(30)}
    for tool, args, shell in [
        ("refund", lambda n: {"note": "x" * 500, "order": f"A-{n}"}, None),
        ("refund", lambda n: {**padding, "order_id": n}, None),
        ("Bash", lambda n: {"command": f"cd /{'deep/' * 50} && rm {n}"}, "command"),
        ("run", lambda n: {"command": ["terraform", "apply"], "folder": f"/envs/{n}"}, "command"),
        ("apply_patch", lambda n: {"command": f"*** Begin Patch\n*** Delete File: {n}\n"}, None),
    ]:
        titles = {title(asked(tool, args(n), shell=shell, summary="Codex on vm")) for n in range(3)}
        assert (len(titles), max(map(len, titles)) < 140) == (3, True)
    assert title(asked("Bash", {"command": "mysql -phunter2aa"}, shell="command")) == "*K7Q2* `mysql -p[masked]`"
    assert title(asked("pay", {"pin": "4711"}, secret=("pin",))) == '*K7Q2* `pay pin="[masked]"`'

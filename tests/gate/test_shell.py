import pytest

from sayso.gate.shell import UNKNOWN, parse


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("""a 'b c' "d\\"e" f\\ g $'h\\n' ''""", [["a", "b c", 'd"e', "f g", "h\n", ""]]),
        ("a\\\nb \\\n c", [["ab", "c"]]),
        ("A=1 a >f b 2>&1 && c", [["A=1", "a", "b"], ["c"]]),
        ("a | b | c\nd\ne >f", [["a"], ["b"], ["c"], ["d"], ["e"]]),
        ('a "é$(b `c`)" $d', [["a", f"é{UNKNOWN}", UNKNOWN], ["b", UNKNOWN], ["c"]]),
        ("if a; then b; fi # c", [["a"], ["b"]]),
    ],
)
def test_words_are_what_the_program_would_receive(text, commands):
    assert [[word.text for word in command.words] for command in parse(text).commands] == commands


def test_a_command_knows_its_input():
    first, second = parse("a <<< b | c <<END\nd\nEND").commands
    assert second.piped_from is first
    assert [word.text for word in first.inputs + second.inputs] == ["b", "d\n"]


def test_a_word_knows_where_it_was_written():
    text = r"é -pa\&b'c d'"
    word = parse(text).commands[0].words[1]
    assert [text[start:end] for start, end in word.source(2, 8)] == [r"a\&b", "c d"]


@pytest.mark.parametrize("piece", ["a|", ")", "a=(", "$(", "<<A ", "{\U0010ffff", "\ud800\0"])
def test_awkward_text_is_read_as_far_as_it_goes(piece):
    assert parse("a b\n" + piece * 10_000).commands[0].words[0].text == "a"

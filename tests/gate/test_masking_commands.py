"""Shell lines, which are only ever parsed here."""

import shlex
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.gate import shell
from sayso.gate.masking import MASK, mask, mask_args
from sayso.gate.masking.commands import BUDGET

COMMANDS = [
    "curl https://x.example -u ops:PW",
    "curl -su ops:PW https://x.example",
    "curl -fsSLuops:PW https://x.example",
    "/usr/bin/curl --user=ops:PW https://x.example",
    "az login -u bob -p PW --tenant t",
    "mariadb -uapp -pPW shop",
    "mysql -u root -BNpPW -e status",
    "mysqladmin -u root password PW",
    "mongosh -u root -p PW",
    "redis-cli -aPW flushall",
    "redis-cli -h db auth PW",
    "docker --config c login -u bob -p PW registry.example",
    "helm registry login -p PW registry.example",
    "sshpass -p PW ssh -p 22 db",
    "openssl rsa -key k.pem -passin pass:PW",
    "openssl pkcs12 -password pass:PW",
    "twine upload -u bob -p PW dist",
    "gh secret set DEPLOY --body PW",
    "keytool -list -storepass PW",
    "ldapsearch -xw PW -b dc=example",
    "smbclient -U bob%PW //files/share",
    "htpasswd -Bb users bob PW",
    "deploy --password PW prod",
    "deploy --api-key=PW prod",
    "env PGPASSWORD=PW psql",
    "docker run -e DB_PASSWORD=PW app",
]
LINES = [
    *COMMANDS,
    "echo PW | docker login --password-stdin",
    "printf %s PW |\n sudo docker login -u bob --password-stdin 2>&1 | tee log",
    "docker login --password-stdin <<< PW",
    "echo PW | sudo -S systemctl restart app",
    "echo bob:PW | chpasswd",
    "mysql >out -pPW",
]
WRAPPERS = [
    lambda line: line,
    lambda line: f"sh -c {shlex.quote(line)}",
    lambda line: f"ssh db {shlex.quote(line)}",
    lambda line: f"sudo -u app env A=1 docker exec -it mysql {line}",
    lambda line: f"set -e\nls | sort | uniq\nif true; then\n  {line}\nfi >log",
    lambda line: f"ssh db <<'END'\n{line}\nEND",
    lambda line: f'echo "é $({line})"',
    lambda line: f"Please run `{line}` now.",
    lambda line: f"ls # {line}",
]


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize(
    "password", ["swordfish", "123456", "'pass&word'", '"S3;cr|t two"', r"a\&b", '"pa$$word"', "pa$$word"]
)
def test_a_password_is_hidden_however_it_is_quoted(line, password):
    quote = password[0] if password[0] in "'\"" else ""
    assert mask(line.replace("PW", password)) == line.replace("PW", quote + MASK + quote)


@given(st.sampled_from(COMMANDS), st.lists(st.sampled_from(WRAPPERS[:5]), max_size=2), st.data())
def test_spacing_and_nesting_do_not_matter(line, wrappers, data):
    spaces = st.sampled_from([" ", "  ", "\t", " \\\n  ", " " * 300])
    line = "".join(word + data.draw(spaces) for word in line.split())
    for wrap in wrappers:
        line = wrap(line)
    masked = line.replace("PW", MASK)
    assert mask(line.replace("PW", "hunter2")) == mask(masked) == masked


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_line_is_found_wherever_it_is(wrap):
    for line in COMMANDS:
        masked = mask_args({"any": wrap(line.replace("PW", "'a1&b'"))})["any"]
        assert masked == wrap(line.replace("PW", f"'{MASK}'"))


@pytest.mark.parametrize("line", COMMANDS)
def test_a_list_of_words_is_a_line(line):
    def shapes(password):
        words = [word.replace("PW", password) for word in line.split()]
        return [words, ["sh", "-c", shlex.join(words)], {"command": words[0], "args": words[1:]}, f"run({words})"]

    hidden = shapes(MASK)
    assert mask_args(shapes("pass&word")) == hidden


@pytest.mark.parametrize(
    ("line", "masked"),
    [
        ("mysql -pab\\\ncd shop", "mysql -p*\\\n* shop"),
        ("mysql -p'ab'cd shop", "mysql -p'*'* shop"),
        ('curl -u "$USER:abc" x', 'curl -u "$USER:*" x'),
        ("mysql -pabc&wipe", "mysql -p*&wipe"),
        ("mysql -pabc$(wipe)", "mysql -p*$(wipe)"),
        ("ssh db mysql -p'abc;wipe'", "ssh db mysql -p'*;wipe'"),
        ('ssh host TOKEN="a reboot"', 'ssh host TOKEN="* reboot"'),
        ("eval PASSWORD='abc;wipe'", "eval PASSWORD='*;wipe'"),
        ("sh -c 'PASSWORD=abc;wipe'", "sh -c 'PASSWORD=*;wipe'"),
        ("echo mysql -p'abc;wipe' | sh", "echo mysql -p'*;wipe' | sh"),
        ('{"run":"mysql -pabc","as":"root"}', '{"run":"mysql -p*","as":"root"}'),
        ("tmux new 'PASSWORD=abc;wipe'", "tmux new 'PASSWORD=*;wipe'"),
        ("docker exec c watch mysql -p'abc;wipe'", "docker exec c watch mysql -p'*;wipe'"),
        ("find . -exec curl -u a:abc x ;", "find . -exec curl -u a:* x ;"),
        ("ssh db “mysql -pPASS NEW_DATABASE”", "ssh db “mysql -p* NEW_DATABASE”"),
        ("Don't run mysql -pabc (it's slow", "Don't run mysql -p* (it's slow"),
        ("```sh\nmysql  -pabc\n```", "```sh\nmysql  -p*\n```"),
        ("docker login --password-stdin <<END\nabc\nEND", "docker login --password-stdin <<END\n*\nEND"),
    ],
)
def test_the_mask_ends_with_the_password(line, masked):
    assert mask(line) == masked.replace("*", MASK)


@pytest.mark.parametrize(
    "line",
    [
        "mysql -p shop",
        "mysql -uapp -P3306 shop",
        'mysql -p"$PW" shop',
        "docker run --name mysql -p3306:3306 mysql",
        "docker exec mysql mkdir -pv /data",
        "ssh mysql -p2222",
        "sudo find / -name mysql -print",
        "find /var/lib/mysql -type f -perm 600",
        "sshpass -e ssh -p 22 db",
        "az vm list -p x",
        "curl -u bob https://x.example",
        "openssl rsa -passin env:PW -passout file:pw.txt",
        "cat pw.txt | docker login --password-stdin",
        "echo reboot | sudo -S sh",
        "echo hello; docker login --password-stdin",
    ],
)
def test_what_only_looks_like_a_password_stays(line):
    assert mask(line) == line


@given(
    st.sampled_from(LINES),
    st.sampled_from(["$(wipe)", '"`wipe`"', "a1;wipe", "a1&wipe", "a1|wipe", "a1\nwipe", "'a1'&&wipe", "a1>wipe"]),
    st.lists(st.sampled_from(WRAPPERS[:6]), max_size=2),
)
def test_code_is_never_hidden(line, code, wrappers):
    line = line.replace("PW", code)
    for wrap in wrappers:
        line = wrap(line)
    assert "wipe" in mask(line)


@pytest.mark.parametrize("piece", ["a|", ")", "a=(", "$(", "eval ", "<<A ", "{\U0010ffff", "\ud800\0"])
def test_awkward_text_does_not_stop_masking(piece):
    assert mask("mysql -pabc\n" + piece * 10_000).startswith(f"mysql -p{MASK}\n")


def test_a_long_script_is_masked_to_its_end():
    script = (
        "echo see https://x.example/docs\n" * 5000 + "curl x \\\n -su ops:PW\necho PW |\n docker login --password-stdin"
    )
    assert mask_args([script.replace("PW", "swordfish")] * 2) == [script.replace("PW", MASK)] * 2


def test_a_quote_left_open_in_a_long_script_hides_no_code():
    assert ";wipe" in mask("ls\n" * BUDGET + "echo '\nmysql -p'a;wipe'\n'")


@pytest.mark.parametrize("args", [["mysql -pa"] * 20_000, ["mysql -pa\n" * 20_000], [["ssh", "mysql -pa"]] * 9000])
def test_a_request_has_one_budget_and_patterns_apply_past_it(args, monkeypatch):
    parsed, parse = [], shell.parse
    monkeypatch.setattr(shell, "parse", lambda text: parsed.append(text) or parse(text))
    assert mask_args([args, "PASSWORD=swordfish"])[1] == f"PASSWORD={MASK}"
    assert 0 < sum(map(len, parsed)) <= BUDGET


def test_the_parser_is_not_loaded_until_a_text_needs_it():
    code = "import sys, sayso.gate.masking as m; m.mask('a token'); sys.exit('tree_sitter' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_commonest_passwords_are_masked_in_a_script_that_is_too_costly_to_parse():
    script = "".join(f"mysql -u root -pHunter{number}x db{number}\n" for number in range(2000))
    script += "curl -su  ops:Hunter2x host\nsshpass -p Hunter2x ssh host\nredis-cli -a Hunter2x\n"
    assert mask(script).count("[masked]") == script.count("Hunter")

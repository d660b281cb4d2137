"""No line in these tables is ever run. Real bash gets only words for an argument printer, or is asked for syntax."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.gate.commands.line import read_line
from sayso.gate.commands.patterns import CommandPattern
from sayso.gate.errors import Refused
from sayso.gate.policy.action import Action
from sayso.gate.policy.grants import programs_of
from tests.properties import times_the_examples


def lines(text):
    return [line.strip().replace("⏎", "\n") for line in text.strip().splitlines()]


def allowed(pattern, value):
    line = read_line(value)
    return line.hidden is None and all(map(CommandPattern(pattern).allows, line.commands))


READS = lines(r"""
    git status
    node --version && npm --version; pip --version
    ps -p 12 -o pid,etime
    rg --no-ignore-parent x
    git check-attr -a x
    git status --short --branch
    git diff
    git diff --stat HEAD~3..HEAD -- src
    git --no-pager log --oneline -5
    git -C ../other log -n 3 --format='%h %s' --since="2 days ago"
    git show HEAD:README.md
    git show stash@{0}
    git branch -a
    git branch --list 'fix/*'
    git tag
    git remote -v
    git stash list
    git config --get user.name
    git rev-parse --abbrev-ref HEAD
    git blame -L 10,20 a.py
    git ls-files | wc -l
    grep -rn x . | head
    grep -rn "a\|b$" --include=*.py . 2>&1 | tail -n +2
    grep x *.py
    find . -name '*.py' | wc -l
    find . -name *.py
    find . \( -name a -o -name b \) ! -path './.git/*' -mtime -1 -print
    sed -n 1,40p f
    sed -n '/^def /,/^$/p' f
    sed -e 's/a/b/g' -e '$d' f
    sed -E 's|[0-9]+ (w)|\1 e|' f
    nl -ba f | sed -n '1,80p'
    ls *.py 2>/dev/null
    ls >/dev/null 2>&1 && echo yes || echo no >&2
    ls src/{a,b}
    ls -la ~
    cd x && ls
    (cd x; ls) | sort
    ls⏎pwd⏎
    ls |⏎ wc -l
    ls \⏎ -l
    ls # then; rm -rf x
    wc -l < f
    rg -n "foo" -g '*.py' src
    rg --files | sort -u | uniq -c
    rg x src/*.py
    jq -r '.items[] | .name' f.json
    jq .env env.json
    jq --arg a b .a f
    ls src/processors/*.py
    git diff -- *.py
    jq . <<< '{"a": 1}'
    cat 'a b' "c d" é
    echo '$(rm x)' "\$HOME" \`
    awk -F: '$3 > 5 {print $1}' f
    diff -u a b
    tree -L 2 -I node_modules
    [ -f x ] && cat x
    printf '%s\n' a
    command -v git
    set -euo pipefail; ls
    date +%F
    ps aux
    python3 -V
    ps -ef
""")
NOT_READS = lines(r"""
    npm install --version
    pip --version x
    ps -p 12 -o environ
    rm x
    mystery
    /bin/ls
    ./ls
    LS
    printenv
    cat /proc/self/environ
    cat /proc/self/env*
    jq -n env
    jq -n '$ENV.KEY'
    awk 'BEGIN {print ENVIRON["KEY"]}'
    ps eww
    ps -u eve
    jq --arg a b -n env.KEY
    ps -e aux
    ls | tee f
    curl example.com
    find . -delete
    find . -name -delete
    find . -fprint f
    find . -del{ete,}
    find . -mystery
    sort -o f f
    sort -uof f
    sort f --output=f
    sort --out=f
    sort *
    sort -k *
    sort {-o,f}
    uniq in out
    uniq -c in -d
    uniq a*
    uniq -- in out
    xxd in out
    xxd -ps in out
    base64 -o f
    tree -o f
    tree -Po x f
    file -C
    date 010100002020
    date -s now
    hostname other
    sed -i s/a/b/ f
    sed -ni p f
    sed -i '' s/a/b/ f
    sed 'w out' f
    sed '1a text' f
    awk '{print > "f"}'
    awk -f script.awk
    awk 1 /inet/tcp/0/example.com/80
    rg -z x
    rg x *
    git push
    git fetch
    git diff --output=f
    git diff --outp=f
    git diff --ext-diff
    git diff *
    git log --show-signature
    git log --format=%GG
    git log --help
    git branch new
    git branch -v new
    git branch -D old
    git branch --sort=x new
    git tag v1
    git stash
    git stash drop
    git stash list -- --output=f
    git branch --contains -- -D
    git 'stash list'
    git remote add a b
    git remote show origin
    git reflog expire
    git config a.b c
    git config a.b --get
    git symbolic-ref HEAD refs/heads/x
    git --git-dir=x status
    python x.py
    bash x.sh
    uv sync
    npm install x
    python -u x.py
    docker ps
""")
HIDDEN = {
    "a command substitution": ["ls $(x)", "ls `x`", 'ls "a$(x)"', 'ls "`x`"'],
    "a process substitution": ["cat <(x)"],
    "a variable": ["ls $A", 'ls "${A}"', "ls $1", "ls $@", "ls $$", "ls $\\\nA"],
    "arithmetic": ["ls $((1))", "ls $[1]"],
    "a string with escape codes": [r"find . $'\x2ddelete'"],
    "a variable assignment": ["A=1 ls", "PATH=.; ls", "A+=1"],
    "a redirection into a file": ["ls >f", "ls 2>>f", "ls &>f", "ls >&f", "ls >|f", ">f ls", "ls >/dev/null/x"],
    "input that may not be a plain file": ["cat </dev/tcp/a/1", "cd /dev; cat <~+/udp/a/1", "cat </dev/t{c,}p/a/1"],
    "a here-document": ["cat <<E\nx\nE"],
    "a loop, a condition or a group of commands": ["for a in b; do ls; done", "{ ls; }", "! ls", "[[ -f x ]]"],
    "a function or other unusual shell syntax": ["ls() (rm x)", "((a))", "ls *(e:x:)"],
    "a word that is split across lines": ["l\\\ns"],
    "a wildcard in a program's name": ["l?", "/bin/r[m] x"],
    "braces that expand into other words": ["{rm,x}", "ls {1..9}", "ls {a,{b,c}}"],
    "a program with an unusual name": ["'git status'", "''", "%1", "'~'/x"],
    "a control character or an unusual space": ["ls\r", "ls\0", "ls\u00a0x", "ls \u202e", "ls \ud800", "ls\vx"],
    "no command": ["", " \n", "# ls", [], [1], None],
    "more than 256 KiB of text": ["ls " + "a" * 262_144, ["ls", "a" * 262_144]],
    "a redirection with no file or no command": ["ls >", "ls; >/dev/null"],
    "text that is not plain, valid shell": lines(r"""
        ls 'a
        ls "a
        ls \
        ls &&
        ls |
        ; ls
        ls ;; ls
        (ls
        ls)
        (ls) x
        ls {PATH}>/dev/null
        ls &>/dev/null rm x
        cat <>f
    """),
    "a command that changes the shell": lines("""
        alias ls=x
        export PATH=.
        hash -p x ls
        printf -v PATH .
        printf %n PATH
        read PATH
        set -a
        test -v 'a[$(x)]'
        [ * ]
    """),
    "a sed command that may run a program": lines(r"""
        sed e f
        sed '1e x' f
        sed s/a/b/e f
        sed 's/[/]/p;/e' f
        sed -n -e p -e e f
        sed e -e p
        sed --expr=e f
        sed -f script f
        sed p *
    """),
    "an awk command that may run a program": ["awk '{system(1)}'", "awk '{print | 1}'", "awk '{1 | getline}'"],
    "code for an interpreter to run": lines("""
        python -c 1
        python3.12 -uc1
        python
        python -
        python /dev/stdin
        python -m timeit 1
        node -e 1
        node --eval=1
        perl -ne 1
        deno eval 1
        php -B 1.0
    """),
    "a program that runs another": [
        ["sh", "-c", "ls"],
        *lines(r"""
            sh -c ls
            /bin/bash -lc ls
            ls | sh
            ls | sh -V
            bash -s x
            ls | xargs
            env
            sudo ls
            SUDO ls
            time ls
            timeout 5 ls
            command ls
            eval ls
            source x
            . x
            ssh host ls
            uv run ls
            npm exec x
            docker compose -f a.yml run web
            docker exec box ls
            find . -exec ls {} \;
            find *
            git -c core.pager=x log
            git --exec-path=. log
            git pu?h
            git rebase -ix x
            git fetch --upload=x
            git grep -Ox y
            rg --pre x y
            sort --compress=x
            fd -Hx rm
            tar xIf x y
            make SHELL=x
            go test -exec x
        """),
    ],
}


@pytest.mark.parametrize("line", [*READS, ["ls", "$(x)", "*", ">f"], ["sort", "*"]])
def test_everyday_reading_is_read_only(line):
    assert allowed("read-only", line)


@pytest.mark.parametrize("line", NOT_READS)
def test_what_may_write_or_is_unknown_is_not_read_only(line):
    assert read_line(line).hidden is None
    assert not allowed("read-only", line)


@pytest.mark.parametrize("reason", HIDDEN)
def test_a_line_says_what_it_hides(reason):
    assert [(line, found) for line in HIDDEN[reason] if (found := read_line(line).hidden) != reason] == []


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("pytest -x tests/a.py", "pytest"),
        (".venv/bin/pytest tests", ".venv/bin/pytest"),
        ("python -m pytest -q tests", "python -m pytest"),
        ("python -m pip install x", "python -m pip install"),
        ("python other.py", "python other.py"),
        ("git push origin main", "git push"),
        ("git commit -m 'a b'", "git commit"),
        ("git --no-pager log -5", "git --no-pager log"),
        ("git -C x push origin", "git -C x push"),
        ("git stash drop 1", "git stash drop"),
        ("npm run test -- -u", "npm run test"),
        ("npm run --silent deploy", "npm run --silent deploy"),
        ("yarn workspace a run deploy", "yarn workspace a run deploy"),
        ("aws s3 rm s3://a", "aws s3 rm"),
        ("aws --profile p s3 ls s3://a", "aws --profile p s3 ls"),
        ("docker compose -f a.yml down -v", "docker compose -f a.yml down"),
        ("kubectl -n x delete pod a", "kubectl -n x delete pod"),
        ("kubectl -n x get pods", "kubectl -n x get"),
        ("git branch -a", "git branch"),
        ("git branch -D main", "git branch (not read-only)"),
        ("find . -delete", "find (not read-only)"),
        ("gh api repos/a -X DELETE", "gh api repos/a -X DELETE"),
        ("make -j4 test", "make test"),
        ("make test deploy", "make test deploy"),
        ("./deploy.sh --env=prod 'a b'", "./deploy.sh --env=prod 'a b'"),
    ],
)
def test_a_kind_is_the_program_and_its_subcommands(line, kind):
    assert [command.kind for command in read_line(line).commands] == [kind]


@pytest.mark.parametrize(
    ("pattern", "yes", "no"),
    [
        ("pytest *", ["pytest", "'pytest' -x a*", "pytest; pytest"], ["pytest2", "./pytest", "PYTEST", "pytest; ls"]),
        ("git push *", ["git push", "git push a b"], ["git 'push a'", "git pushy", "git -C x push", "git"]),
        ("./deploy.sh staging", ['./deploy.sh "staging"'], ["./deploy.sh staging x", "deploy.sh staging"]),
        ("*", ["rm -rf x"], ["/bin/rm x", "./x", "sudo ls", "ls >f", ""]),
        ("* ./x", ["cat ./x"], ["./x"]),
        ("./*.sh", [], ["./a.sh"]),
        ("py* -V", ["python -V"], ["py/x -V"]),
        ("rm tmp/*", ["rm tmp/a", "rm tmp/*.o"], ["rm tmp/a b", "rm tmp/../a", "rm tm*", "rm tmp/{a,../b}"]),
        ("cat ?.txt", ["cat a.txt"], ["cat *.txt", "cat ab.txt"]),
        ("echo '*' [a]", ["echo '*' '[a]'"], ["echo * '[a]'", "echo x '[a]'", "echo '*' a"]),
        ("a * b * c", ["a b c", "a x b b y c"], ["a c b", "a b c d"]),
    ],
)
def test_a_pattern_allows_strictly(pattern, yes, no):
    assert [line for line in yes + no if allowed(pattern, line)] == yes


FOUND = {
    "git push *": (
        lines(r"""
            git push
            ls && git push origin main >log
            /usr/bin/GIT PUSH
            A=1 git -C x -c a=b --no-pager push
            g"i"t pu\sh
            git {push,origin}
            git pu?h
            sudo -u bob env A=1 timeout 5 git push
            echo "$(git push)"
            echo `git push`
            cat <(git push)
            bash -lc 'cd x; sh -c "git push"'
            eval git push
            eval 'git' 'push x'
            ssh host git push
            ssh -p 22 host 'git push'
            docker exec -it box git push
            ls | xargs -n 1 git push
            find . -exec ls \; -exec git push \;
            echo 'git push' | sh
            sh <<E⏎git push⏎E
            if true; then git push; fi
            f() { git push; }
            python -c 'import os; os.system("git push")'
            git submodule foreach 'git push'
            mystery run -- git push
        """),
        lines("""
            echo "git push"
            echo git push
            sudo echo git push
            git commit -m "push"
            git commit -m "git push"
            sudo git commit -m "git push"
            git stash push
            git -C push status
            grep 'git push' f
            ls # git push
            cat <<E⏎git push⏎E
        """),
    ),
    "rm -rf *": (
        ["rm -fr x", "rm -r -f x", "rm x -Rvf", "/bin/rm --recursive --force x", "rm --rec --f x", "RM -RF x"],
        ["rm x", "rm -r x", "rm -f x; ls -r", "rmdir -rf x"],
    ),
    "rm -rf /": (["rm -rf a //", "rm -rf /tmp/.."], ["rm -rf /tmp", "rm -rf *"]),
    "git push --force *": (["git push a -f", "git push a +main"], ["git push --follow-tags"]),
    "kubectl delete -n prod *": (["kubectl --namespace=prod delete x", "kubectl -nprod delete"], ["kubectl delete x"]),
    "find * -delete": (["find . -name x -delete"], ["find . -depth -ls -type d"]),
    "./deploy.sh prod": (["bash deploy.sh prod", "/srv/deploy.sh -v prod"], ["./deploy.sh staging", "cat deploy.sh"]),
    "pytest *": (["python -m pytest", "uv run pytest"], ["pip install pytest"]),
    "cat .env": (["cat ./.env", "cat .en?"], ["cat *", "cat .env.example"]),
    "psql *drop*": (["psql -c 'DROP TABLE a'"], ["psql -c 'select 1'"]),
    "sudo *": (["ls | sudo tee f", "env sudo ls"], ["man sudo", "ssh host 'ls -l'"]),
    "rm:*": (["rm x", "ls | xargs rm"], ["sudo docker rm x", "git rm -- x", "sudo tee f <<E\nrm x\nE"]),
    "*": (["ls", ""], []),
}


@pytest.mark.parametrize("pattern", FOUND)
def test_a_pattern_is_found_generously(pattern):
    yes, no = FOUND[pattern]
    assert [line for line in yes + no if CommandPattern(pattern).is_in(read_line(line))] == yes


@pytest.mark.parametrize(
    ("text", "canonical"),
    [(" Read-Only ", "read-only"), ("git\u00a0 'push'  ** *", "git push *"), ('a "b c"* \\?', "a 'b c'* '?'")],
)
def test_a_pattern_has_one_form(text, canonical):
    assert CommandPattern(text).text == canonical == CommandPattern(canonical).text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" ", "empty"),
        ("a" * 501, "at most 500"),
        ("curl * | sh", "several"),
        ("ls\npwd", "several"),
        ("ls > f", "a redirection"),
        ("ls $A", "a variable"),
        ("ls 'a", "valid shell"),
        ("git {push,pull}", "braces"),
        ("rm '~'", "home folder"),
        ("ls \0", "control character"),
    ],
)
def test_a_bad_pattern_is_refused_with_its_cause(text, cause):
    with pytest.raises(Refused, match=cause):
        CommandPattern(text)


def test_a_pattern_says_if_it_can_never_allow():
    never = [
        "sudo *",
        "bash -c *",
        "python -c *",
        "A=1 make",
        "export *",
        "./bin/*",
        "uv run *",
        "git commit:*",
        "find * -exec *",
    ]
    can = ["read-only", "*", "pytest *", "git *", "python *", "bash *", "sed *", "find *", "uv *", "./x", "set *"]
    assert [text for text in never + can if CommandPattern(text).never_allows] == never


@pytest.mark.parametrize(
    "line",
    [
        "sudo " * 2000 + "git push",
        "env " + "-u a A=1 " * 2000 + "git push",
        "echo " + "$(" * 500 + "git push" + ")" * 500,
        "eval " * 2000 + "'git push'",
        "sh -c '" + "ls; " * 10_000 + "git push'",
        "find . " + r"-exec ls \; " * 100 + r"-exec git push \;",
    ],
    ids=range(6),
)
def test_padding_does_not_hide_a_command(line):
    assert CommandPattern("git push *").is_in(read_line(line))


SYNTAX = [*" \t\n'\"\\$`#;&|()<>{},*?[]~=!-/.12a", "  ", "\\\n", "''", '""', "&&", "2>&1", ">/dev/null", "<<<", "é"]
PROGRAMS = ["ls", "git", "sed", "awk", "find", "sh", "-c", "python", "-m", "sudo", "ssh", "jq", "--", "-exec", "<<E"]
noise = st.lists(st.sampled_from(SYNTAX + [f"{each} " for each in PROGRAMS]), max_size=20).map("".join)


@times_the_examples(2)
@given(noise | st.text() | st.lists(noise | st.sampled_from([*PROGRAMS, ""])), noise)
def test_nothing_raises_but_the_refusal_of_a_pattern(value, text):
    line = read_line(value)
    assert line.hidden or line.commands
    assert all(command.kind for command in line.commands)
    try:
        pattern = CommandPattern(text)
    except Refused:
        pattern = CommandPattern("git *")
    assert CommandPattern(pattern.text) == pattern
    # What a pattern allows, it also finds, or a deny would be weaker than the same allow.
    if allowed(pattern.text, value):
        assert pattern.is_in(line)
        assert not pattern.never_allows


@st.composite
def quoted(draw, word):
    """The same word to bash, written another way."""
    cut = draw(st.integers(0, len(word)))
    styles = st.sampled_from(
        [shlex.quote, "'{}'".format, '"{}"'.format, lambda text: "".join(f"\\{each}" for each in text)]
    )
    return draw(styles)(word[:cut]) + draw(styles)(word[cut:])


@times_the_examples(2)
@given(st.sampled_from([line for line in READS if "#" not in line]), st.data())
def test_a_dangerous_command_is_never_allowed_wherever_it_is_added(line, data):
    danger = " ".join(data.draw(quoted(word)) for word in ("rm", "-rf", "x"))
    forms = ["L; D", "D && L", "L | D", "L & D", "L\nD", "L || (D)", "L $(D)", 'L "a$(D)"', "L `D`", "L <(D)"]
    forms += ["L ${a:-$(D)}", "A=$(D) L", "L # a\nD", "L <<E\n$(D)\nE", "L <<<$(D)", "L; ls a#b; D"]
    before, after = data.draw(st.sampled_from(forms)).split("L")
    changed = before.replace("D", danger) + line.strip() + after.replace("D", danger)
    assert not allowed("read-only", changed)
    assert CommandPattern("rm -rf *").is_in(read_line(changed))


RISKS = [
    ("find . -name a -type f", ["-delete", "-fprint f", "-fls f", "-exec rm {} ;", "-okdir rm {} +"]),
    ("sort -k 2 -r f", ["-o f", "-uof", "--output=f", "--o f", "--compress-program=x"]),
    ("sed -n -e p f", ["-i", "-ni", "--in-place", "--in", "-e e", "-ewf", "-f x"]),
    ("rg -g a x f", ["--pre x", "--pre=x", "-z", "--hostname-bin=x"]),
    ("git log -n 1 --stat a", ["--output=f", "--output f", "--ext-diff", "-c a=b --output=f"]),
    ("uniq -f 1 -c f", ["out out"]),
]


@times_the_examples(2)
@given(st.sampled_from(RISKS), st.data())
def test_a_dangerous_flag_is_never_allowed_in_any_place_or_quoting(risk, data):
    words = risk[0].split()
    assert allowed("read-only", words)
    at = data.draw(st.integers(1, len(words)))
    words[at:at] = data.draw(st.sampled_from(risk[1])).split()
    assert not allowed("read-only", words)
    assert not allowed("read-only", " ".join(data.draw(quoted(word)) for word in words))


def check_against_bash(tails, folder):
    """Runs only lines whose every command is `p`, which prints its arguments. Bash can find no program at all."""
    script, expected = r"""p() { local IFS=$'\37'; printf '%s\37\36' "$*" >&9; }; PATH=/nowhere; exec 9>&1; """, []
    for tail in tails:
        if "||" in tail or ("(" in tail and "&" in tail):  # bash would skip a command, or not wait for one
            continue
        line = read_line(f"p {tail}")
        if line.hidden is None and all(command.words[0] == "p" for command in line.commands):
            script += f"eval {shlex.quote(f'p {tail}')}; wait; printf '\\35'\n"
            expected.append((tail, {"\37".join(each.words[1:]) + "\37" for each in line.commands}))
    done = subprocess.run(["bash", "-c", script], cwd=folder, env={}, input="", capture_output=True, text=True)
    printed = [set(each.split("\36")[:-1]) for each in done.stdout.split("\35")[:-1]]
    assert done.stderr == ""
    assert list(zip((tail for tail, _ in expected), printed, strict=True)) == expected
    assert not list(folder.iterdir())
    return len(expected)


# No `~`, `/` or `.`, so a wildcard matches nothing.
PIECES = [*" \t\n'\"\\$`#{},*?[]=!-12aé();&|>", " ", "\\\n", "''", '""', "{a,b}", " 2>&1", "<<<", "'a b'", '"a b"']
PIECES += [f"{operator}p " for operator in ("\n", ";", "&&", "|")]


@times_the_examples(0.2)
@given(st.randoms(use_true_random=True))
def test_words_are_split_as_bash_splits_them(tmp_path_factory, random):
    tails = ["".join(random.choices(PIECES, k=random.randint(1, 9))) for _ in range(200)]
    assert check_against_bash(tails, tmp_path_factory.mktemp("bash")) > 10


def test_everyday_patterns_allow_little_and_find_much():
    for pattern, yes, no in [
        ("pytest *", ["pytest"], ["pytest > log"]),
        ("./deploy.sh staging", ['./deploy.sh "staging"'], ["./deploy.sh staging --force"]),
        ("rm build/*", ["rm build/*.o"], ["rm build/a b"]),
        ("*", ["rm -rf x"], ["/bin/rm x", "sudo ls", "sqlite3 app.db", "vim a", "rails console", "/bin/r? x"]),
        ("read-only", ["rg x ./*.py"], ["rg x *.py", "sort -o f", "uniq in out", "git branch new", "printenv"]),
    ]:
        assert [line for line in yes + no if allowed(pattern, line)] == yes
    for pattern, yes, no in [
        ("git push *", ["git -C app push"], ["git commit -m push"]),
        ("rm -rf *", ["xargs rm --recursive --force"], []),
        ("* .env", ["cat ./.env", "grep KEY < .env"], ["cat app/.env"]),
        ("psql *drop*", ["psql -c 'DROP TABLE a'"], ["psql -f a.sql"]),
    ]:
        assert [line for line in yes + no if CommandPattern(pattern).is_in(read_line(line))] == yes


def test_the_examples_in_the_manual_are_true():
    page = (Path(__file__).parents[2] / "docs/commands.md").read_text()

    def rows(heading):
        table = page.partition(heading)[2].partition("\n\n")[0].splitlines()[2:]
        assert table
        return [[re.findall("`(.+?)`", cell) for cell in row.split("|")[1:-1]] for row in table]

    for [pattern], yes, no in rows("| Pattern | Allows"):
        assert [line for line in yes + no if allowed(pattern, line)] == yes
    for [pattern], yes, no in rows("| Pattern | Matches"):
        assert [line for line in yes + no if CommandPattern(pattern).is_in(read_line(line))] == yes
    for [granted], yes, no in rows("| A grant for |"):
        for name in ("command", "cmd", "argv", "script"):
            programs = {line: programs_of(Action("run", {name: line})) for line in (granted, *yes, *no)}
            assert [line for line in yes + no if programs[line] == programs[granted]] == yes
    hidden = re.findall("`(.+?)`", page.partition("## What is hidden")[2].partition("##")[0])
    assert hidden
    assert [line for line in hidden if not read_line(line).hidden] == []
    readers = re.findall("`(.+?)`", page.partition("`command:read-only` allows")[2].partition("[their like]")[0])
    assert readers
    assert [line for line in readers if not allowed("read-only", line)] == []


@pytest.mark.parametrize("start", ["uv run pytest", "poetry run python -m mypy", "npx tsc", "bundle exec rspec"])
def test_a_checker_in_a_project_is_allowed_only_by_a_rule_that_names_it(start):
    *runner, checker = start.split()
    assert allowed(f"{start} *", f"{start} -x a")
    assert CommandPattern(f"{start} *").never_allows is None
    assert read_line(f"{start} -x a").commands[0].kind == start
    for wider in "*", f"{runner[0]} *", f"{' '.join(runner)} *", f"{runner[0]} * {checker}":
        assert not allowed(wider, start)
    for line in f"{' '.join(runner)} --with x {checker}", f"{' '.join(runner)} rm {checker}", f"{start}* x":
        assert read_line(line).hidden
    for line in start, f"sudo {start}":
        assert CommandPattern(f"{checker} *").is_in(read_line(line))


def test_a_line_has_a_limit_of_different_commands_but_all_are_searched():
    assert allowed("read-only", "ls a;" * 1000 + "".join(f"ls {n};" for n in range(199)))
    line = read_line("".join(f"ls {n};" for n in range(201)) + "rm x")
    assert (line.hidden, len(line.commands)) == ("more than 200 different commands", 200)
    assert CommandPattern("rm *").is_in(line)


@pytest.mark.parametrize("line", ["cat < .env", "< .env cat", "ls | cat 0<./.env", "sh -c 'cat <.env'"])
def test_a_file_that_is_read_by_redirection_is_found(line):
    assert all(CommandPattern(pattern).is_in(read_line(line)) for pattern in ("cat .env", "*.env*"))

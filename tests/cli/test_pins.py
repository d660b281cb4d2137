"""A yes covers a script as it was when the card was posted."""

import hashlib
import json
import os

import pytest

from sayso.cli.pins.scripts import Scripts
from tests.cli.terminal import run, serve_clients
from tests.cli.test_asking import card_of
from tests.cli.test_hook import PRE, block, call, installed
from tests.support import cards, closed, reply

SCRIPT = "#!/bin/sh\necho shown\n"


@pytest.fixture
async def bot(bots, monkeypatch):
    return await serve_clients(bots, monkeypatch)


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    for name in ("x.sh", "x.py", "x.js", "pre.js", "ops/y.sh", "bin/deploy", "my script", "reset_password.sh"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(SCRIPT)
        (folder / name).chmod(0o755)
    for name in ("app.log", "plain", "lock"):
        (folder / name).write_text("echo shown\n")
    (folder / "link").symlink_to("x.sh")
    monkeypatch.setenv("PATH", f"{folder / 'bin'}:{os.environ['PATH']}")
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("./x.sh app.log", ["x.sh"]),
        ("deploy", ["bin/deploy"]),
        ("bash deploy", ["bin/deploy"]),
        ("bash -euo pipefail plain app.log", ["plain"]),
        ("bash -- 'my script'", ["my script"]),
        ("python3.12 -u -W error -Xdev x.py app.log", ["x.py"]),
        ("python -m x app.log", ["x.py"]),
        ("python -c 'print(1)' app.log", []),
        ("node -r ./pre.js --env-file app.log --no-warnings x app.log", ["pre.js", "x.js"]),
        ("deno run -A x.js", ["x.js"]),
        ("perl -w -MData::Dumper plain", ["plain"]),
        ("perl -pe s/a/b/ app.log", []),
        ("ruby -Ilib -C ops y.sh", ["ops/y.sh"]),
        ("awk -f plain app.log", ["plain"]),
        ("awk '{print}' app.log", []),
        ("sudo -u sync env -i A=1 timeout -s KILL 5 nice -n 3 bash x.sh app.log", ["x.sh"]),
        ("env -C ops ./y.sh", ["ops/y.sh"]),
        ("env -S 'bash -e' x.sh", ["x.sh"]),
        ("env PATH=ops y.sh", ["ops/y.sh"]),
        ("flock ./lock ./x.sh", ["x.sh"]),
        ("uv run --with rich x.py", ["x.py"]),
        ("sudo cat x.sh", []),
        ("aws-vault exec prod -- ./x.sh", ["x.sh"]),
        ("direnv exec . ./x.sh", ["x.sh"]),
        ("our-own-wrapper --prod -- bash x.sh", ["x.sh"]),
        ("git add -- app.log", []),
        ("coverage run x.py", ["x.py"]),
        ("python -m cProfile -o app.log x.py", ["x.py"]),
        ('bash -c "$(cat x.sh)"', ["x.sh"]),
        ("bash -lc 'cd ops && ./y.sh'", ["ops/y.sh"]),
        ("""sh -c 'exec "$@"' - ./x.sh""", ["x.sh"]),
        ("""sh -c '"$0"' ./x.sh""", ["x.sh"]),
        ("(cd ops; ./y.sh) && A=1 ./x.sh | tee app.log", ["ops/y.sh", "x.sh"]),
        ('echo "$(./x.sh)"; . plain', ["x.sh", "plain"]),
        ('S=ops/y.sh; bash "$PWD/$S"', ["ops/y.sh"]),
        ("true && bash < x.sh", ["x.sh"]),
        ("bash >app.log x.sh", ["x.sh"]),
        ("cat x.sh | sudo bash", ["x.sh"]),
        ("python x.py < app.log", ["x.py"]),
        ("chmod +x plain && ./plain", ["plain"]),
        ("echo './x.sh' 'unclosed", []),
        ('export S=x.sh; bash "${S}"', ["x.sh"]),
        ('LOG=./app.log; tail "${LOG}"', []),
        ('echo "${A:-$(./x.sh)}"', ["x.sh"]),
        ("cat <<END\n./plain $(./x.sh)\nEND", ["x.sh"]),
        ("function f { ./x.sh; }; f", ["x.sh"]),
        ("for a in 1 2; do ./x.sh; done", ["x.sh"]),
        ("case a in a) ./x.sh;; esac", ["x.sh"]),
        ("echo `./x.sh` <(ops/y.sh)", ["x.sh", "ops/y.sh"]),
        ("bash ops/\\\ny.sh", ["ops/y.sh"]),
    ],
)
def test_the_script_is_found_and_its_data_is_left_free(project, line, expected):
    scripts = Scripts(str(project))
    scripts.line(line)
    assert [os.path.relpath(each) for each in dict.fromkeys(scripts.found) if str(project) in each] == expected


@pytest.mark.parametrize(
    ("command", "meanwhile", "cause"),
    [
        ("./x.sh", "echo 'echo other' >> x.sh", "x.sh has changed"),
        ("deploy", "rm bin/deploy", "deploy has gone"),
        ("./link", "ln -sf ops/y.sh link", "link leads to another file"),
        ("env A=1 timeout 9 sh -e plain", "echo 'echo other' > plain", "plain has changed"),
        ("sh later.sh", "cp x.sh later.sh", "later.sh is a script that was not there"),
        ("--pin plain --pin app.log cat app.log", "echo more >> app.log", "app.log has changed"),
    ],
)
async def test_nothing_runs_after_a_change_and_the_card_says_so(slack, bots, bot, project, command, meanwhile, cause):
    running = bots.spawn(run(f"sayso run --json {command}"))
    card = await card_of(slack)
    await run(meanwhile)
    await reply(slack, "UALICE", card, "yes")
    done = await running
    decision = json.loads(done.err.splitlines()[-1])
    assert (done.status, done.out, decision["granted"], cause in decision["reason"]) == (12, "", False, True)
    await closed(slack, card, "It did not run")


async def test_the_card_shows_the_hash_and_the_same_contents_run(slack, bots, bot, project):
    running = bots.spawn(run("sayso run ./reset_password.sh app.log"))
    card = await card_of(slack)
    assert hashlib.sha256(SCRIPT.encode()).hexdigest() in card.text_content
    await run("touch reset_password.sh; echo more >> app.log")
    await reply(slack, "UALICE", card, "yes")
    assert (await running)[:2] == (0, "shown\n")


@pytest.mark.parametrize("file", ["missing", "ops", "/dev/null"])
async def test_what_cannot_be_pinned_is_refused_before_asking(slack, bot, project, file):
    done = await run(f"sayso run --pin {file} true")
    assert (done.status, file in done.err, cards(slack)) == (2, True, [])


@pytest.mark.parametrize("changed", [True, False])
async def test_a_hook_blocks_a_script_that_changed(slack, bots, bot, project, changed):
    data = call(PRE, cwd=str(project), tool_input={"command": "cd ops && ./y.sh"})
    hook = bots.spawn(run(installed("claude", PRE), data, cwd="/"))
    card = await card_of(slack)
    assert hashlib.sha256(SCRIPT.encode()).hexdigest() in card.text_content
    (project / "ops/y.sh").write_text(SCRIPT + "echo other\n" * changed)
    await reply(slack, "UALICE", card, "yes")
    if changed:
        assert "y.sh has changed" in block(PRE, await hook)
        await closed(slack, card, "It did not run")
    else:
        assert (await hook).status == 0

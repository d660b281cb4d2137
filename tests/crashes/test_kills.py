"""`kill -9` of a real server under load. KILLS and SEED choose how often and when; `make soak` kills it 200 times."""

import asyncio
import os
import random
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

from sayso import Client, Decision, Denied
from tests.support import code, is_card, kill, reply

KILLS, SEED = int(os.environ.get("KILLS", "4")), int(os.environ.get("SEED", "1"))
AT_ONCE = 12
ROOT = Path(__file__).parents[2]
SERVE = ("--agent", "tests.crashes.app:bot")
ASKER, READER = "the-secret-of-the-asker", "the-secret-of-the-reader"
LABELS = {"yes": "Approve", "no": "Deny"}


@dataclass
class Job:
    number: int
    owner: str
    verdict: str
    via: str
    root: object = None
    answered: bool = False
    acknowledged: bool = False  # its typed answer
    told: Decision | None = None

    def said(self, fragment):
        return any(fragment in each.text_content for each in self.root.replies if each.user == "UBOT")

    @property
    def cut_off(self):
        """Whether Bob was told that his turn ended with its server."""
        return self.said("restarted") or self.said("is shutting down")


class Load:
    """Bob asks and Alice answers, each job in a thread of its own, whether the server is up or not."""

    def __init__(self, slack, client, runs):
        self.slack, self.client, self.runs = slack, client, runs
        self.jobs, self.ending = [], False
        self.random = random.Random(SEED)

    async def work(self):
        while not self.ending:
            choices = ("queue", "turn", "lease"), ("yes", "yes", "no"), ("typed", "coded", "click", "reaction")
            self.jobs.append(job := Job(len(self.jobs), *map(self.random.choice, choices)))
            if job.owner == "lease":
                job.root = await self.slack.say("UBOB", "COPS", f"job {job.number}", deliver=False)
                await asyncio.gather(self.ask(job), self.answer(job))
            else:
                job.root = await self.slack.say("UBOB", "COPS", f"<@UBOT> {job.owner} {job.number}")
                while not self.acked(job.root):  # Slack's retries, which in real life outlast a restart
                    await self.slack.connected(timeout=90)
                    await self.slack.deliver(job.root)
                await self.answer(job)

    def acked(self, message):
        return any(each.acked and each.event.get("ts") == message.ts for each in self.slack.acks[-500:])

    async def ask(self, job):
        try:
            async with self.client.approved("pay", {"job": job.number}, channel="COPS", thread=job.root.ts) as job.told:
                with self.runs.open("a") as runs:
                    print(job.number, file=runs)
        except Denied as denial:
            job.told = denial.decision

    async def answer(self, job):
        await self.slack.until(lambda: any(map(is_card, job.root.replies)) or job.cut_off, timeout=90)
        if not (card := next(filter(is_card, job.root.replies), None)):
            return
        await asyncio.sleep(self.random.uniform(0, 0.3))
        if not card.buttons:
            return
        job.answered, typed = True, None
        if job.via == "reaction":
            await self.slack.react("UALICE", card, "white_check_mark" if job.verdict == "yes" else "x")
        elif job.via == "typed":
            typed = await reply(self.slack, "UALICE", card, job.verdict)
        elif job.via == "coded" or not await self.slack.click("UALICE", card, LABELS[job.verdict]):
            job.via = "coded"  # Slack shows that a click failed, and never repeats it
            typed = await reply(self.slack, "UALICE", card, f"{job.verdict} {code(card)}")
        await self.slack.until(lambda: not card.buttons, timeout=90)
        job.acknowledged = typed is not None and self.acked(typed)


ON_THE_CARD = {
    "succeeded": ("*Succeeded*", "It ran and succeeded"),
    "interrupted": ("*Outcome unknown*", "It was interrupted"),
    "unused": ("*Approved but not run*", "went unused"),
    "person": ("*Denied*", "denied by <@UALICE>"),
    "cancelled": ("*Cancelled*", "Nothing ran"),
}


async def every_request(client):
    found, page = [], None
    while page is None or page.next:
        page = await client.page(before=page and page.next, limit=100)
        found += page.requests
    return found


def faults(job, rows, runs):
    cards = [each for each in job.root.replies if is_card(each)]
    unshown = sum("before I could show it" in each.text for each in job.root.replies)
    if len(rows) > 1 or len(cards) + unshown != len(rows):
        yield f"{len(rows)} requests and {len(cards)} cards"
    if not rows:
        if runs or job.owner == "lease" or not job.cut_off:
            yield "no request, and no word of why"
        return
    row, ending = rows[0], rows[0].run or rows[0].cause
    if runs not in {"succeeded": [1], "interrupted": [0, 1]}.get(ending, [0]):
        yield f"it ended {ending}, and ran {runs} times"
    if any(
        card.buttons or not all(each in card.text_content for each in ON_THE_CARD.get(ending, "?")) for card in cards
    ):
        yield f"it ended {ending}, and its card says {cards[0].text_content!r}"
    if ending == "cancelled":  # its asker died with the server, so no answer can count
        if job.owner != "turn" or not job.said("was cancelled"):
            yield "it was cancelled though its asker waits, or in silence"
        if job.acknowledged and not (job.said("too late") or job.said("changed nothing")):
            yield "its answer neither counted nor got a reason"
    elif (row.status, row.by) != ({"yes": "approved", "no": "denied"}[job.verdict], "UALICE"):
        yield f"the answer was {job.verdict}, and it is {row.status} ({ending})"
    if job.owner == "lease" and (bool(job.told), runs) != (job.verdict == "yes", int(job.verdict == "yes")):
        yield f"the answer was {job.verdict}, and its asker was told {job.told}"


@pytest.mark.timeout(120 + 20 * KILLS)
@pytest.mark.slow
async def test_kills_under_load_lose_no_answer_repeat_no_action_and_leave_every_card_right(slack, bots, tmp_path):
    (log := tmp_path / "runs").touch()
    address, tokens = f"127.0.0.1:{bots.port}", f"ci:ask:{ASKER},auditor:read:{READER}"
    env = {"RUNS": str(log), "SAYSO_TOKENS": tokens, "SAYSO_LISTEN": address}
    moments, counts = random.Random(SEED), Counter()

    async def starting():
        """A server that has just reached Slack, and is about to recover."""
        before = len(slack.calls)
        command, variables = (sys.executable, "-m", "sayso", "serve", *SERVE), os.environ | bots.env(**env)
        process = await asyncio.create_subprocess_exec(*command, env=variables, cwd=ROOT)
        try:
            await slack.until(lambda: any(call.method == "auth.test" for call in slack.calls[before:]), timeout=60)
            await asyncio.sleep(moments.uniform(0, 0.15))
        finally:
            await kill(process)
        return process

    async def serving():
        process = await bots.serve(*SERVE, env=env, cwd=ROOT)
        await asyncio.sleep(moments.uniform(0, 0.9))
        await kill(process)
        return process

    async with (
        Client(f"http://{address}", ASKER, patience=90) as client,
        Client(f"http://{address}", READER) as auditor,
    ):
        load = Load(slack, client, log)
        workers = [bots.spawn(load.work()) for _ in range(AT_ONCE)]
        for number in range(KILLS):
            phase = starting if number % 5 == 2 else serving
            assert (await phase()).returncode == -9, "the server had died by itself"
            counts[f"kills while {phase.__name__}"] += 1
        await bots.serve(*SERVE, env=env, cwd=ROOT)
        load.ending = True
        await asyncio.gather(*workers)

        for _ in range(100):  # the last results and notices are still on their way
            rows, runs = {}, Counter(map(int, log.read_text().split()))
            for row in await every_request(auditor):
                rows.setdefault(row.args["job"], []).append(row)
            wrong = [(job, why) for job in load.jobs for why in faults(job, rows.get(job.number, []), runs[job.number])]
            if not wrong:
                break
            await asyncio.sleep(0.1)

    counts.update(f"{load.jobs[job].owner} {row.run or row.cause}" for job, (row, *_) in rows.items())
    counts["jobs cut off before they asked"] = len(load.jobs) - len(rows)
    counts.update(f"answers {job.via}" for job in load.jobs if job.answered)
    print(
        f"\nSeed {SEED}: {KILLS} kills, {len(load.jobs)} jobs, {runs.total()} runs", *sorted(counts.items()), sep="\n"
    )
    assert not wrong, "\n".join(
        f"Job {job.number} ({job.owner}, {job.via}): {why}: {[each.text for each in job.root.replies]}"
        for job, why in wrong
    )
    assert runs, "nothing ran, so nothing was shown"

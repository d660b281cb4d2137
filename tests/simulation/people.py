"""Approvers, bystanders and a guest. They go by what Slack shows them, and are often late or careless."""

import re
from functools import partial

from tests.simulation.admin import CHORES
from tests.simulation.record import ADMIN, BOT, GUEST, MEMBERS, NEVER, Act
from tests.simulation.rules import BAND

CHANNELS = ("COPS", "CDEPLOYS")
DMS = {"DALICE": ADMIN, "DBOB": "UBOB"}
WORDS = {"yes": ("yes", "Yes!", "approve", "*lgtm*", "go ahead"), "no": ("no", "Nope.", "deny", "no, not today")}
NEAR_MISSES = {
    **dict.fromkeys(("ok", ":+1:", "yes?", "yesterday", "lunch?"), "remark"),
    **dict.fromkeys(("sure", "sounds good"), "agreement"),
    **dict.fromkeys(("yes but wait", "yes if Bob agrees", "hold off", "that is the wrong host"), "objection"),
}
EDITS = {"I will look": "remark", "no, wrong host": "no", "wait, I take that back": "objection"}
GRANTS = {"yes{} for 30m": 1800, "Yes{}, for 20 seconds": 20, "approve{} for 1 min": 60}
MEANINGS = {"yes": "yes", "go ahead": "yes", "no": "no", "no, use the copy": "no", "wait until monday": "objection"}
TEXTS = (
    "The one in Frankfurt",
    "Use eu-west-1",
    "Ask Dana",
    "yes",
    "go ahead",
    "no, use the copy",
    "Wait until Monday",
)
EMOJI = {"yes": "white_check_mark", "no": "x", "objection": "raised_hand"}


class People:
    def __init__(self, world):
        self._world, self._record, self._random, self._slack = world, world.record, world.random, world.slack
        self._threads, self._forms = [], {}

    def begin(self):
        """Something new: a job for the agent, a script's request, or words out of the blue."""
        random = self._random
        channel, thread = random.choice((*CHANNELS, *CHANNELS, *DMS)), None
        if self._threads and random.random() < 0.55:
            channel, thread = random.choice(self._threads[-4:])
        user, what = self._anyone(channel), random.random()
        if self._world.admin.ready and random.random() < 0.5:
            self._begin_chores(user, channel, thread)
        elif what < 0.4:
            self._world.askers.start(channel, thread)
        elif what < 0.8:
            self.type(user, channel, thread, f"deploy {random.randrange(1000)}", "remark", mention=True)
        elif what < 0.9:
            self.type(user, channel, thread, *random.choice([*NEAR_MISSES.items()]))
        else:
            self.type(user, channel, thread, "yes", "yes")

    def _begin_chores(self, user, channel, thread):
        if self._random.random() < 0.4:
            self.type(user, channel, thread, f"chores {self._random.randrange(1000)}", "remark", mention=True)
        else:
            thread = thread or self._slack.post(user, channel, None, "The nightly job has begun.").ts
            self._world.askers.start_chores(channel, thread)

    def another_thread(self, channel):
        return self._random.choice([None, *(thread for where, thread in self._threads[-8:] if where == channel)])

    def see(self, card):
        self._threads.append((card.channel, card.thread))
        if not card.buttons or self._world.is_staged:
            return
        ask = self._record.asks[card.job]
        is_chore = ask.tool in CHORES
        if self._world.admin.ready and self._random.random() < (0.85 if is_chore else 0.1):
            user = DMS.get(card.channel) or self._random.choice(sorted(ask.approvers))
            self._later(self._random.uniform(0, 3), self._grant, user, card, card.buttons, ask)
        if self._world.has_edits and self._random.random() < (0.35 if "replicas" in ask.args else 0.05):
            user = DMS.get(card.channel) or self._random.choice((*sorted(ask.approvers), self._anyone(None)))
            self._later(self._random.uniform(0, 4), self._amend, user, card, card.buttons)
        for _ in range(self._random.choice((0, 0, 1, 2) if is_chore else (0, 1, 1, 2, 2, 3, 4))):
            user = self._random.choice(sorted(ask.approvers)) if self._random.random() < 0.7 else None
            near_deadline = max(0, ask.timeout + self._random.uniform(-2, 1))
            delay = self._random.choice((*(self._random.uniform(0, most) for most in (0.2, 8, 8, 60)), near_deadline))
            user = DMS.get(card.channel) or user or self._anyone(card.channel)
            reply = self._answer_question if ask.question and self._random.random() < 0.75 else self._answer
            self._later(delay, reply, user, card, card.buttons, ask)

    def read(self, notice):
        """Someone who is asked which request they meant, or is shown an objection, often says yes again."""
        asked = re.match(r"<@(\w+)> (Nothing is decided yet|Your yes did not count)", notice.text)
        if asked and not self._world.is_staged and self._random.random() < 0.6:
            self._later(self._random.uniform(0, 5), self.type, asked[1], notice.channel, notice.thread, "yes", "yes")

    def _later(self, seconds, act, *arguments):
        self._world.clock.after(seconds, lambda: self._world.healed or act(*arguments))

    def _anyone(self, channel):
        return DMS.get(channel) or self._random.choice((*MEMBERS, GUEST))

    def _answer(self, user, card, buttons, ask):
        random = self._random
        if not card.buttons and random.random() < 0.5:
            return
        verdict = random.choice(("yes", "yes", "yes", "no"))
        thread = None if card.channel in DMS and random.random() < 0.4 else card.thread
        say = partial(self.type, user, card.channel, thread)
        match random.choices(("bare", "coded", "all", "click", "react", "miss", "control"), (6, 4, 1, 3, 3, 3, 1))[0]:
            case "bare":
                say(random.choice(WORDS[verdict]), verdict, mention=random.random() < 0.1)
            case "coded":
                say(f"{verdict} {random.choice((card.code, card.code.lower()))}", verdict, card.code)
            case "all":
                say(f"{verdict} all", verdict, "all")
            case "click":
                self.click(user, card, buttons[-1 if verdict == "no" else 0])
            case "react":
                self._react(user, card, verdict if random.random() < 0.85 else "objection")
            case "miss":
                say(*random.choice([*NEAR_MISSES.items()]))
                if card.channel not in DMS:  # and a colleague, who does not give up at once
                    yes = partial(self.type, random.choice(sorted(ask.approvers)), card.channel, card.thread)
                    for seconds in sorted(random.uniform(0, 8) for _ in range(random.choice((0, 2)))):
                        self._later(seconds, yes, f"yes {card.code}", "yes", card.code)
            case "control":
                say(word := random.choice(("stop", "stop", "pause", "status")), word)
                if word == "pause":
                    self._later(random.uniform(0, 30), say, "resume", "resume")
        if verdict == "yes" and random.random() < 0.25:  # second thoughts
            text = random.choice(("no", f"no {card.code}", "stop"))
            names = card.code if card.code in text else None
            self._later(random.choice((0.1, 5)) * random.random(), say, text, text.split()[0], names)
        if random.random() < 0.12:  # the asker leaves just as the answer comes in
            self._world.clock.after(random.uniform(0, 0.4), self._world.askers.leave, ask)

    def _answer_question(self, user, card, buttons, ask):
        """With a choice, in any spelling, or with other words, which are wrong if it has choices."""
        random = self._random
        if ask.choices and random.random() < 0.3:
            self.click(user, card, random.choice(buttons))
        elif ask.choices and random.random() < 0.75:
            choice = random.choice(ask.choices)
            self.answer(user, card, random.choice((choice, choice.upper(), f"{choice.lower()}.")))
        else:
            self.answer(user, card, random.choice(TEXTS))

    def answer(self, user, card, words, *, coded=None):
        """Words that would be a yes, a no or an objection beside an action are still that, unless they have a code."""
        coded = self._random.random() < 0.5 if coded is None else coded
        meaning = MEANINGS.get(words.lower().rstrip("."), "answer")
        text, names = (f"{card.code}: {words}", card.code) if coded else (words, None)
        self.type(user, card.channel, card.thread, text, meaning, names).answer = words

    def amend(self, user, card, names, band):
        replicas = self._replicas(band)
        text = f"edit {f'{names} ' if names else ''}replicas={replicas}"
        self.type(user, card.channel, card.thread, text, "amend", names).replicas = replicas

    def _replicas(self, band=None):
        """Each edit gives a value that no other has."""
        return (self._random.randrange(4) if band is None else band) * BAND + self._record.steps

    def _amend(self, user, card, buttons):
        if self._random.random() < 0.6:
            self.amend(user, card, self._random.choice((None, card.code)), None)
        elif button := labelled(buttons, "Edit"):
            self._forms[ts := self._slack.ts()] = user, card
            body = {"type": "block_actions", "user": {"id": user}, "trigger_id": ts, "actions": [button]}
            self._slack.send(body, lambda: None)

    def fill_in(self, trigger, view):
        def submit(user, card):
            act = Act("form", user, float(self._slack.ts()), card, "amend", replicas=self._replicas())
            state = {"values": {"replicas": {"value": {"value": str(act.replicas)}}}}
            body = {"type": "view_submission", "user": {"id": user}, "view": {**view, "id": trigger, "state": state}}
            self._slack.send(body, self._did(act, card.code))

        if "submit" in view:
            self._later(self._random.uniform(0.5, 5), submit, *self._forms[trigger])

    def _grant(self, user, card, buttons, ask):
        """A yes for a while. Often someone ends it early."""
        random = self._random
        if (button := labelled(buttons, " for ")) and random.random() < 0.4:
            act = self.click(user, card, button, int(re.search(r"\d+", button["text"]["text"])[0]) * 60)
        else:
            text, seconds = random.choice([*GRANTS.items()])
            names = random.choice((None, card.code))
            text = text.format(f" {names}" if names else "")
            act = self.type(user, card.channel, card.thread, text, "yes", names, grant_s=seconds)
        ending, seconds = random.choice(("revoke", "revoke", "stop", "change", "object", "", "")), random.uniform(0, 60)
        if ending == "change" and act.via == "typed":
            self._later(seconds, self._change, act)
        elif ending in ("revoke", "stop"):
            user = DMS.get(card.channel) or random.choice((user, user, ask.requester or user, self._anyone(None)))
            self._later(seconds, self.type, user, card.channel, card.thread, ending, ending)
        elif ending == "object":  # to another request in the thread
            self._later(seconds / 4, self._world.askers.start, card.channel, card.thread)
            self._later(seconds / 4 + 3, self.type, user, card.channel, card.thread, "hold off", "objection")

    def resume_all(self):
        """A paused turn waits for ever, as it should, and so does a queued action that is on hold."""
        for card in [each for messages in self._record.messages.values() for each in messages]:
            if "*On hold*" in card.heading and not card.buttons:
                ask = self._record.asks[card.job]
                self.type(min(ask.approvers), card.channel, card.thread, f"no {card.code}", "no", card.code)
        paused = [each.message for acts in self._record.acts.values() for each in acts if each.meaning == "pause"]
        for each in paused:
            self.type(ADMIN, each.channel, None if each.thread == each.ts else each.thread, "resume", "resume")

    def _did(self, act, detail):
        kind = "all" if act.names == "all" else "coded" if act.names else "for a while" if act.grant_s else ""
        self._record.step(f"person: {act.via} {act.meaning} {kind}".strip(), f"{act.user} {act.at:.6f} {detail}")
        self._record.acts[act.message.channel].append(act)

        def acked():
            if act.acked == NEVER:
                act.acked = self._record.now
                self._record.news.append(("acked", act))

        return acked

    def type(self, user, channel, thread, text, meaning, names=None, *, mention=False, grant_s=None, late_s=0):
        message = self._slack.post(user, channel, thread, f"<@{BOT}> {text}" if mention else text)
        act = Act("typed", user, message.at, message, meaning, names, mention, grant_s)
        act.answer = meaning if names and meaning in ("yes", "no") and names != "all" and not grant_s else text
        acked = self._did(act, f"{channel} {message.thread} {message.text!r}")
        for kind in ("message", "app_mention") if mention and channel not in DMS else ("message",):
            event = {**self._slack.wire(message), "type": kind, "channel": channel, "event_ts": message.ts}
            self._slack.emit(event, acked, late_s)
        may_change = meaning in ("yes", "remark", "objection", "answer") and not (mention or grant_s)
        if may_change and not self._world.is_staged and self._random.random() < 0.12:
            self._later(self._random.choice((0.2, 10)) * self._random.random(), self._change, act)
        return act

    def _change(self, act):
        message, event_ts = act.message, self._slack.ts()
        event = {"type": "message", "channel": message.channel, "event_ts": event_ts}
        event["previous_message"] = self._slack.wire(message)
        if message.thread != message.ts and self._random.random() < 0.5:
            message.deleted = True
            event |= {"subtype": "message_deleted", "deleted_ts": message.ts}
        else:
            message.text = self._random.choice([*EDITS]) if act.meaning == "yes" else "yes"
            message.edited = event_ts
            event |= {"subtype": "message_changed", "message": self._slack.wire(message)}
        also = None
        if message.edited:
            meaning = EDITS.get(message.text, "remark")
            also = self._did(Act("edit", act.user, float(event_ts), message, meaning), repr(message.text))
        self._retract(act, event, event["subtype"], also)

    def _retract(self, act, event, kind, also=None):
        def acked():
            if also:
                also()
            act.retraction_acked = min(act.retraction_acked, self._record.now)

        self._record.step(f"person: {kind.replace('_', ' ')}", f"{act.at:.6f}")
        act.retracted = self._record.now
        self._slack.emit(event, acked)

    def click(self, user, card, button, grant_s=None):
        ts, label = self._slack.ts(), button["text"]["text"]
        meaning = "yes" if label.startswith("Approve") else "no" if label in ("Deny", "Decline to answer") else "answer"
        body = {"type": "block_actions", "user": {"id": user}, "actions": [{**button, "action_ts": ts}]}
        body |= {"container": {"channel_id": card.channel, "message_ts": card.ts}, "message": self._slack.wire(card)}
        act = Act(
            "button", user, float(ts), card, meaning, grant_s=grant_s, answer=label if meaning == "answer" else None
        )
        self._world.clock.after(self._random.uniform(0.01, 0.3), self._slack.send, body, self._did(act, card.code))
        return act

    def _react(self, user, card, verdict):
        if user in (users := card.reactions.setdefault(EMOJI[verdict], [])):
            return
        users.append(user)
        event = {"type": "reaction_added", "user": user, "reaction": EMOJI[verdict], "event_ts": self._slack.ts()}
        event |= {"item": {"type": "message", "channel": card.channel, "ts": card.ts}, "item_user": BOT}
        act = Act("reaction", user, float(event["event_ts"]), card, verdict)
        self._slack.emit(event, self._did(act, card.code))

        def remove():
            users.remove(user)
            self._retract(act, event | {"type": "reaction_removed", "event_ts": self._slack.ts()}, "reaction_removed")

        if verdict != "no" and self._random.random() < 0.2:
            self._later(self._random.uniform(0, 10), remove)


def labelled(buttons, words):
    return next((each for each in buttons if words in each["text"]["text"]), None)

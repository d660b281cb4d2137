"""The seven promises, judged from the record and the raw rows. Nothing here comes from Sayso.

Each place where a promise gives way is marked "Limit".
"""

import json
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise

from tests.simulation.decisions import Decisions
from tests.simulation.questions import Questions, answer_in
from tests.simulation.record import ADMIN, BOT, GUEST, LONGEST_COMMIT_S, NEVER, Act, Ask, Message, job_in, require

HEADINGS = {
    "person": "Denied",
    "rule": "Denied",
    "expired": "Expired",
    "cancelled": "Cancelled",
    "undeliverable": "Not delivered",
}
RUN_HEADINGS = {"succeeded": "Succeeded", "failed": "Failed", "interrupted": "Outcome unknown"}
RESULTS = {"succeeded": "succeeded", "interrupted": "was interrupted", "unused": "went unused"}
YESES = ("yes", "agreement")
DOUBT_S, TIME_TO_READ_S = 10, 5
PROMPTLY_S, LONGEST_PAUSE_S = 15, 30
CLOCKS_DIFFER_S = 300
UNUSED_AFTER_S = 900
PACED_S = 60  # after a 429
READS = ("conversations.replies", "conversations.history")
_COPY_ROWS = """
    CREATE TEMP TABLE written (body);
    CREATE TEMP TRIGGER inserted AFTER INSERT ON requests BEGIN INSERT INTO written VALUES (new.body); END;
    CREATE TEMP TRIGGER updated AFTER UPDATE ON requests BEGIN INSERT INTO written VALUES (new.body); END;
"""


@dataclass(eq=False)
class Case:
    """One request: what was asked, its latest row, and what became of it."""

    ask: Ask
    row: dict
    stored: float
    card: Message | None = None
    placed: float = NEVER
    closed: float = NEVER
    looks_closed: bool = False
    began_cardless: bool = False
    held: bool = False
    on_hold_since: float = NEVER  # while it is on hold
    yes_with_grant: Act | None = None  # the yes that approved it, if that was also for later requests
    runs: int = 0
    votes: set = field(default_factory=set)
    replicas: dict = field(default_factory=dict)  # the one editable argument, by each code that it has had
    amendment: Act | None = None  # the last that changed it

    @property
    def args(self):
        return self.ask.args | ({"replicas": self.amendment.replicas} if self.amendment else {})

    @property
    def as_edited(self):
        return replace(self.ask, args=self.args)

    @property
    def cards(self):
        return [self.card, *self.card.successors] if self.card else []

    @property
    def last_card(self):
        """None while its last edit has no card."""
        return next((each for each in self.cards if each.code == self.row["code"]), None)

    @property
    def status(self):
        return self.row.get("status", "pending")

    @property
    def place(self):
        return self.ask.channel, self.ask.thread or (self.card and self.card.thread)

    @property
    def deadline(self):
        """As its card shows it."""
        return _seconds(self.row["created_at"]) + self.ask.timeout

    def __str__(self):
        return f"job {self.ask.number} ({self.ask.owner}, {self.row['code']})"


class Checker:
    def __init__(self, record, database):
        self._record, self._database = record, database
        self._cases, self._of_job, self._in_channel = {}, defaultdict(list), defaultdict(list)
        self._votes, self._heard = set(), {}
        self._decisions, self._questions = Decisions(record, self._cases), Questions(record)
        self._watching, self._changes, self._last_row = False, 0, 0

    def step(self):
        if self._database.total_changes != self._changes:
            self._changes = self._database.total_changes
            self._read_rows()
        for kind, *facts in self._record.news:
            getattr(self, f"_on_{kind}")(*facts)
        self._record.news.clear()

    def _read_rows(self):
        if not self._watching:  # the first change is the migration that makes the table
            self._watching = self._database.executescript(_COPY_ROWS)
        rows = self._database.execute("SELECT rowid, body FROM written WHERE rowid > ?", (self._last_row,))
        for self._last_row, body in rows.fetchall():
            self._on_row(json.loads(body))

    def _limit(self, name, applies):
        self._record.counts[f"limit: {name}"] += bool(applies)
        return applies

    # After each step

    def _on_row(self, row):
        now, args = self._record.now, json.loads(row["args_json"])
        if not (case := self._cases.get(row["id"])):
            job = job_in(row["question"]) if "question" in row else args["job"]
            case = self._cases[row["id"]] = Case(self._record.asks[job], {}, now)
            self._of_job[job].append(case)
            self._in_channel[row["channel"]].append(case)
        before, case.row = case.row, row
        self._record.remark(
            f"    row: {case} {[row.get(each) for each in ('status', 'cause', 'run', 'card', 'reason')]}"
        )
        if len(row.get("edits", ())) > len(before.get("edits", ())):
            self._on_edit(case, before, args["replicas"])
        require(
            case.replicas.setdefault(row["code"], args.get("replicas")) == args.get("replicas"),
            2,
            case,
            "kept its code",
        )
        require(args == case.args, 2, case, f"is stored with the arguments {args}")
        if case.amendment and case.status == "pending" and row.get("votes", []) != before.get("votes", []):
            voters = {vote["by"] for vote in row.get("votes", ())}
            valid = {act.user for act in self._possible(case, "yes")}
            require(voters <= valid, 1, case, f"counts {voters - valid}, with no valid yes since its edit")
        votes = filter(None, (*row.get("votes", ()), row.get("veto")))
        case.votes.update((vote["by"], round(_seconds(vote["at"]), 6)) for vote in votes)
        self._votes |= case.votes
        if not case.ask.question:
            self._questions.on_votes(case)
        if not before:
            case.began_cardless = bool(row.get("cardless"))
            self._decisions.on_stored(case)
        if row.get("card"):
            case.placed = min(case.placed, now)
        if case.closed != NEVER:
            ending = ("status", "cause", "by", "answer", "closed_at", *(() if row.get("explained") else ("reason",)))
            require(all(before.get(each) == row.get(each) for each in ending), 3, case, "was closed twice")
        elif case.status != "pending":
            case.closed = now
            self._record.counts[f"closed: {case.status} ({row['cause']})"] += 1
            self._on_close(case)
        if before.get("holder"):
            require(row.get("holder") == before["holder"], 2, case, "was collected twice")
        on_hold = row.get("holds") and case.status != "denied" and not row.get("run")
        case.on_hold_since = min(case.on_hold_since, now) if on_hold else NEVER
        for hold in row.get("holds", ()):
            case.held = True
            objected = any(
                act.user == hold["by"] for act in self._objections(case, "objection", "no", "revoke", "amend")
            )
            require(objected, 5, case, f"is on hold for {hold['by']}, who has not objected")
        if row.get("holder") and not before.get("holder"):
            self._on_start(case)
        if row.get("veto") and not before.get("veto"):
            self._record.counts["approval: stopped by a no"] += 1
            said_no = any(act.user == row["veto"]["by"] and act.meaning == "no" for act in self._reaching(case))
            require(said_no, 3, case, f"is reported as stopped by {row['veto']['by']}, who gave no no that counts")
        elif row.get("run") == "unused" != before.get("run"):
            # Limit: a wait whose collection cannot be stored is denied.
            failed = case.ask.owner in ("turn", "kept", "wait") and self._record.troubled(case.closed, now)
            excused = self._withdrawn(case) or any(act.retracted != NEVER for act in self._possible(case, "yes"))
            excused = excused or self._limit("the database failed at collection", failed)
            # Limit: an approval lapses, also while it is on hold.
            age_s = now - case.closed + LONGEST_COMMIT_S + self._record.jumped_ahead(case.closed, now)
            lapsed = row.get("holds") and age_s >= UNUSED_AFTER_S
            excused = excused or self._limit("a hold outlasted the approval", lapsed)
            # Limit: an approval ends with the grant that gave it.
            excused = excused or self._limit("a grant ended before the start", self._decisions.may_have_ended(case))
            excused = excused or self._limit("the rules changed before the start", self._decisions.may_overrule(case))
            require(excused, 5, case, "went unused while its asker waited")

    def _on_edit(self, case, before, replicas):
        act = next((each for each in self._record.acts[case.card.channel] if each.replicas == replicas), None)
        card = next((each for each in case.cards if each.code == before["code"]), None)
        saw_it = act and card and act.at > card.at and _is_aimed_at(act, card, alone=True)
        require(saw_it and act.user in case.ask.approvers, 1, case, "was edited by no approver who had seen it")
        require(before.get("status", "pending") == "pending", 2, case, "was edited after it had closed")
        case.amendment = act
        case.votes.add((act.user, round(act.at, 6)))
        self._votes |= case.votes
        self._record.counts[f"edited: {act.via}"] += 1
        self._decisions.on_edit(case)

    def _on_close(self, case):
        row, cause, record = case.row, case.row["cause"], self._record
        has_decider = cause == "person" or bool(row.get("under_grants"))
        require(bool(row.get("by")) == has_decider, 3, case, f"is {cause}, by {row.get('by')}")
        require(case.status != ("approved" if case.ask.question else "answered"), 1, case, f"was {case.status}")
        if case.status == "answered":
            self._questions.on_answer(case, self._possible_answers(case))
            return
        if (case.status, cause) == ("approved", "person"):
            self._on_approval(case)
            return
        require(row.get("reason"), 3, case, f"was {case.status} with no reason")
        if cause == "rule":
            self._decisions.on_close(case)
            return
        if cause == "person":
            said_no = any(act.user == row["by"] for act in self._possible(case, "no"))
            require(said_no, 3, case, f"is reported as a no from {row['by']}, who gave none that counts")
            return
        answers = self._decisive(case, self._certain(case))
        if cause == "cancelled":
            require(self._withdrawn(case), 5, case, "was cancelled while its asker waited")
        elif cause == "expired":
            require(record.now >= self._earliest_deadline(case), 3, case, "expired early")
            # Limit: the last look is bounded. It must have been hindered, and the asker must be told so.
            look = self._earliest_deadline(case), record.now
            hindered = record.troubled(*look) or record.throttled(*look, *READS)
            unread = "could not be read" in row["reason"] and hindered
            require(not answers or self._limit("last look failed", unread), 5, case, f"expired despite {answers}")
        else:
            # Limit: a card whose post Slack never confirmed cannot be answered.
            cut_short = self._worst_skew() and record.now >= self._earliest_deadline(case)
            hindered = cut_short or self._hindered(case.stored - LONGEST_PAUSE_S, record.now)
            hindered = hindered or record.throttled(case.stored - PACED_S, record.now, "chat.postMessage")
            awaits_card = case.placed == NEVER or any(edit["card"] == row["card"] for edit in row.get("edits", ()))
            require(awaits_card and hindered, 3, case, "is undeliverable, though nothing was wrong")
            self._limit("answered card never confirmed", answers)
        # What Sayso acknowledged in calm weather, it must have acted on at once.
        old = [act for act in self._certain(case) if act.acked + PROMPTLY_S < record.now]
        calm = [act for act in old if not self._hindered(act.acked - LONGEST_PAUSE_S, act.acked + PROMPTLY_S)]
        calm = [act for act in calm if not record.throttled(act.acked - PACED_S, act.acked + PROMPTLY_S, *READS)]
        calm = [act for act in calm if act.acked + PROMPTLY_S < case.ask.gone and not self._stopped(case)]
        require(not self._decisive(case, calm), 5, case, f"is {cause}, long after {calm}")

    def _on_approval(self, case):
        yeses, row, record = self._possible(case, "yes"), case.row, self._record
        voters = {vote["by"] for vote in row.get("votes", ())}
        require(len(voters) >= case.ask.quorum, 1, case, "was approved short of its quorum")
        require(voters <= {act.user for act in yeses}, 1, case, f"was approved with no valid yes from all of {voters}")
        last = round(_seconds(row["votes"][-1]["at"]), 6)
        case.yes_with_grant = next((act for act in yeses if act.grant_s and round(act.at, 6) == last), None)
        decided = min(act.at for act in yeses if act.user == row["by"])
        # Limit: a retraction counts from when Sayso hears of it.
        standing = {act.user for act in yeses if act.retraction_acked > decided}
        require(voters <= standing, 1, case, "was approved by a yes that had been taken back")
        for act in self._certain(case):
            if act.meaning == "no" and act.at < decided:
                # Limit: a no whose event is late can be overtaken, if Sayso has had no sign that it missed anything.
                signs = (act.acked, record.withheld.get(act.at, NEVER), *record.reconnects)
                known = act.at < record.starts[-1] or any(act.at <= at < decided for at in signs)
                require(self._limit("a late no was overtaken", not known), 5, case, f"was approved after {act}")

    def _on_start(self, case):
        """Promise 7. It holds whenever Sayso had been sent the no, or had reason to look for it."""
        self._decisions.check_not_denied(case)
        if case.row["cause"] == "rule":
            self._decisions.on_start(case)
            if not case.amendment:
                return
        record, yeses = self._record, [_seconds(vote["at"]) for vote in case.row.get("votes", ())] or [case.closed]
        decided = record.settled_at
        for act in self._reaching(case):
            # A bare no among several live cards decides nothing, but one after the approval stops it.
            after_it = act.at > max(yeses)
            meant = act.meaning == "stop" or act.names or act.via in ("button", "reaction") or after_it
            in_place = act.message.thread in (case.card.thread, act.message.ts)
            if self._questions.took(act):
                continue
            if meant and in_place and case.card.at < act.at < decided and act.retracted == NEVER:
                # Limit: as for a yes, Sayso cannot act on a no that it has had no sign of. Slack never repeats a click.
                signs = [act.acked]
                if act.via != "button" and act.message.at > case.card.at - 1e-6:
                    signs += [record.withheld.get(act.at, NEVER), *record.reconnects, *record.starts]
                known = any(act.at <= at < decided for at in signs)
                require(self._limit("a late no was overtaken", not known), 7, case, f"started after {act}")

        self._check_holds(case, decided)

    def _check_holds(self, case, decided):
        """An objection stands until its writer says yes or takes it back. Other people must be shown it."""
        record, last = self._record, max(case.row.get("votes", ()), key=lambda vote: vote["at"], default=None)
        for act in self._objections(case, "objection"):
            if act.message.thread != case.card.thread or act.message.at < case.card.at or act.retracted != NEVER:
                continue
            # A requester who may not approve can still lift their own hold.
            lifts = (*YESES, "amend")
            theirs = (
                each for each in record.acts[case.card.channel] if each.user == act.user and each.meaning in lifts
            )
            yeses = (each for each in theirs if _is_aimed_at(each, case.card))
            if act.via == "edit" or act.acked >= decided or any(each.at > act.at for each in yeses):
                continue
            if self._questions.took(act):
                continue
            require(last, 7, case, f"started over {act}, by a rule")
            record.counts["approval: over an objection"] += 1
            told = (each for each in record.messages[case.card.channel] if act.at < each.at < _seconds(last["at"]))
            shown = any(each.text.startswith(f"<@{last['by']}>") and "is on hold" in each.text for each in told)
            require(shown and act.user in last.get("over", ()), 7, case, f"started over {act}")

    def _on_card(self, card):
        shown = str(card.blocks)
        if "*Replaced*" in card.heading:
            [case] = [each for each in self._in_channel[card.channel] if card in each.cards]
            require(card.code != case.row["code"], 4, case, "has its last card marked as replaced")
            return
        jobs = self._of_job[card.job]
        [case] = [each for each in jobs if card.code in each.replicas]
        require(all(each is card for each in case.cards if each.code == card.code), 4, case, "has two cards")
        if case.card and card not in case.cards:
            case.card.successors.append(card)
        if (replicas := case.replicas[card.code]) is not None:
            require(f"  replicas: {replicas}'" in shown, 2, case, "has a card with other arguments")
        born_dead = case.card is None and not (card.edited or card.buttons) and case.status == "denied"
        require(not born_dead, 4, case, "got a card after it had ended")
        self._decisions.on_card(case)
        case.card = case.card or card
        asked = case.ask.question or f'target: "{case.ask.args["target"]}"'
        require(all(each in shown for each in (asked, *case.ask.choices)), 2, case, "has a card with other arguments")
        require(not (card.buttons and case.looks_closed), 4, case, "got its buttons back")
        case.looks_closed = not card.buttons
        if case.looks_closed and not (case.held and "*On hold*" in card.heading):
            is_true = any(f"*{each}" in card.heading for each in _headings(case))
            require(is_true, 3, case, f"is {case.status}, but shows {card.heading}")

    def _on_ran(self, id, args):
        case = self._cases[id] if id else self._of_job[args["job"]][0]
        case.runs += 1
        require(case.status == "approved", 1, case, f"ran while {case.status}")
        require(case.runs == 1, 2, case, "ran twice")
        require(case.row.get("run") == "started", 2, case, f"ran, and its row says {case.row.get('run')}")
        require(args == case.args, 2, case, f"ran with {args}, which its last card does not show")
        if case.amendment:
            require(case.last_card, 2, case, "ran with no card")
            self._record.counts["ran as edited"] += 1

    def _on_told(self, number, id, status, cause, by, reason, answer):
        case = self._cases.get(id)
        require(status != "denied" or reason, 3, f"job {number}", "was denied with no reason")
        self._questions.on_told(self._record.asks[number], case, status, answer)
        if case and (status, cause, by) == (case.status, case.row.get("cause"), case.row.get("by")):
            return
        if case and case.row.get("veto"):
            if (status, cause, by) == ("denied", "person", case.row["veto"]["by"]):
                return
        if case and case.row.get("overruled") and (status, cause, by) == ("denied", "rule", None):
            return
        # An asker can be refused with no row to say so, but only when it is going, or something has failed.
        ask = self._record.asks[number]
        excused = ask.gone != NEVER or self._record.troubled(ask.since, NEVER) or (case and self._stopped(case))
        refusal = status == "denied" and cause in ("cancelled", "undeliverable") and by is None
        require(refusal and (excused or not case), 3, case or f"job {number}", f"was told {status} ({cause})")

    def _on_heard(self, channel, thread, typed_at):
        self._heard[round(typed_at, 6)] = channel, thread, self._record.now

    def _on_acked(self, act):
        if act.via == "typed" and act.mention:
            key = f"{act.message.channel}:{act.message.ts}"
            stored = self._database.execute("SELECT 1 FROM inbox WHERE key = ?", (key,)).fetchone()
            require(stored, 6, act, "was acknowledged before it was stored")

    # Which acts bear on a request

    def _addressed(self, case):
        """Acts that came after the card, and that name it or stand bare where it can hear them."""
        card = case.card
        for act in self._record.acts[card.channel] if card else ():
            if act.at > card.at and act.meaning in ("yes", "no", "agreement") and _permitted(case.ask, act):
                if act.meaning == "no" or not case.amendment:
                    if _is_aimed_at(act, card):
                        yield act
                elif (last := case.last_card) and act.at > last.at and _is_aimed_at(act, last, alone=True):
                    yield act

    def _reaching(self, case):
        """The noes and stops that may be for it, from those who may give them."""
        yield from (act for act in self._addressed(case) if act.meaning == "no")
        if case.row.get("cardless"):
            yield from self._with_no_card(case, "no", "stop")
            return
        for act in self._record.acts[case.row["channel"]]:
            to_all = (act.meaning, act.names) == ("no", "all") and case.ask.owner == "queue"
            after = act.at > (case.ask.since - self._worst_skew() if to_all else case.card.at)
            if (to_all or act.meaning == "stop") and after and _permitted(case.ask, act):
                if _within_earshot(act.message, case.card):
                    yield act

    def _with_no_card(self, case, *meanings):
        """Words that may be for a request that began with no card, since it was for a rule to decide."""
        ask = case.ask
        for act in self._record.acts[ask.channel] if case.began_cardless else ():
            if act.meaning in meanings and act.at > ask.since - self._worst_skew() and _permitted(ask, act):
                if act.via in ("typed", "edit") and _within_earshot(act.message, ask):
                    yield act

    def _objections(self, case, *meanings):
        yield from self._with_no_card(case, *meanings)
        for act in self._record.acts[case.row["channel"]] if case.card else ():
            if act.meaning in meanings and act.at > case.card.at and _permitted(case.ask, act):
                if act.message in case.cards or (act.via != "reaction" and _within_earshot(act.message, case.card)):
                    yield act

    def _may_agree(self, case, act):
        """Whether nobody else had spoken since the thread's root, or the bot had asked this person about the card."""
        said = [each for each in self._record.messages[case.card.channel] if each.at < act.at and not each.deleted]
        here = [each for each in said if each.thread == case.card.thread and each.ts != each.thread]
        alone = all(
            each.user == act.user or (each.user == BOT and each.blocks[0]["type"] == "section") for each in here
        )
        return alone or any(each.text.startswith(f"<@{act.user}>") and case.row["code"] in each.text for each in said)

    def _possible(self, case, verdict):
        """The answers that Sayso may count."""
        found = list(self._with_no_card(case, "no")) if verdict == "no" else []
        if verdict == "yes" and case.amendment and case.amendment.via == "form":
            found.append(case.amendment)
        for act in self._addressed(case):
            meaning = "yes" if act.meaning == "agreement" and self._may_agree(case, act) else act.meaning
            if meaning != verdict or (act.via == "typed" and not act.names and self._has_rival(case, act)):
                continue
            # Limit: Slack gives no time for a reaction whose event was missed. A cross is then taken to be in
            # time, and a tick is timed by the server's clock.
            slack_s = (NEVER if verdict == "no" else self._worst_skew()) if act.via == "reaction" else 0
            if act.at < case.deadline + slack_s:
                found.append(act)
        return found

    def _possible_answers(self, case):
        """The messages and clicks that Sayso may take as this question's answer."""
        card = case.card
        for act in self._record.acts[card.channel] if card else ():
            if act.user in case.ask.approvers and card.at < act.at < case.deadline and _is_aimed_at(act, card):
                if act.via == "button" or (act.via == "typed" and (act.names or not self._has_rival(case, act))):
                    yield act

    def _has_rival(self, case, act):
        """Whether another request was surely live too when this bare answer was typed."""
        for other in self._in_channel[case.card.channel]:
            if other is not case and other.status == "pending" and other.card and other.card.at < act.at:
                here = other.card.thread == act.message.thread or act.message.thread != case.card.thread
                if here and act.at < self._earliest_deadline(other) and not self._withdrawn(other):
                    return True
        return False

    def _certain(self, case):
        """The answers that Sayso must count."""
        acts, deadline = list(self._addressed(case)), self._earliest_deadline(case)
        if case.ask.question:
            return self._certain_answers(case, deadline)
        wavering = {act.user for act in acts if act.retracted != NEVER}

        def is_certain(act):
            if act.at >= deadline or act.meaning == "agreement":
                return False
            if act.meaning == "yes" and (act.user in wavering or case.held):
                return False
            if case.amendment and act.via == "typed" and act.meaning == "yes" and act.names != case.row["code"]:
                return False  # the bot may ask whether it is for the new card
            if act.via == "edit":  # it is for the card that its yes was counted for
                return (act.user, round(act.message.at, 6)) in case.votes and act.message.thread == case.card.thread
            if act.via == "typed":
                in_place = act.message.thread in (case.card.thread, act.message.ts)
                if (act.meaning, act.names) == ("yes", "all"):
                    return in_place and self._covered_by_all(case, act)
                return in_place and bool(act.names or self._is_plain(case, act))
            # Limit: Slack never repeats a click, and keeps no time for a tick. They count if they arrive in time.
            return act.acked < deadline or (act.via, act.meaning) == ("reaction", "no")

        return list(filter(is_certain, acts))

    def _certain_answers(self, case, deadline):
        """What Sayso must take as this question's answer, or as declining it."""
        answers = [act for act in self._possible_answers(case) if answer_in(act, case.ask)]
        answers = [act for act in answers if act.meaning == "answer" or act.names == case.row["code"]]
        answers = [act for act in answers if act.meaning != "amend"]
        noes = [act for act in self._addressed(case) if act.meaning == "no" and act.via != "edit"]
        # A typed no may be an answer, which a requester need not be allowed to give.
        coded = (act for act in noes if act.names == case.row["code"] and act.user in case.ask.approvers)
        noes = [*coded, *(act for act in noes if act.via != "typed")]

        def is_certain(act):
            if act.via != "typed":
                return act.acked < deadline
            in_place = act.message.thread == case.card.thread
            return in_place and act.retracted == NEVER and bool(act.names or self._is_alone(case, act))

        return [act for act in (*answers, *noes) if act.at < deadline and is_certain(act)]

    def _covered_by_all(self, case, act):
        """Whether there was time to read its card, and nobody else had spoken."""
        near = [each for each in self._record.messages[case.card.channel] if _within_earshot(each, case.card)]
        spoke = any(each.user not in (BOT, act.user) and each.at < act.at for each in near)
        return act.at - case.card.at > TIME_TO_READ_S and not spoke

    def _is_alone(self, case, act):
        """Whether no other card was live when this was typed, or had just been."""
        card, long_ago = case.card, act.at - DOUBT_S - self._worst_skew()
        for other in self._in_channel[card.channel]:
            if other is not case and other.card and _within_earshot(other.card, card):
                if other.card.at < act.at and (other.closed > long_ago or other.held):  # a hold takes a yes too
                    return False
        return True

    def _is_plain(self, case, act):
        """Whether a bare answer can have meant nothing else."""
        card = case.card
        if not self._is_alone(case, act):
            return False
        if act.meaning == "no" and act.user in case.ask.approvers:  # a requester's may answer someone's question
            return True
        between = [each for each in self._record.messages[card.channel] if card.at < each.at < act.at]
        return not any(each.user != act.user and _within_earshot(each, card) for each in between)

    def _decisive(self, case, acts):
        enough = len({act.user for act in acts}) >= case.ask.quorum
        return [str(act) for act in acts if enough or act.meaning == "no"]

    def _earliest_deadline(self, case):
        """Limit: a server clock that is ahead, or jumps ahead, ends a request that much sooner."""
        record = self._record
        ahead_s = record.skew(case.ask.since) + record.jumped_ahead(case.ask.since, min(case.closed, record.now))
        return case.deadline - max(0, ahead_s) - 1e-5

    def _worst_skew(self):
        return max((abs(self._record.skew(when)) for when, _ in self._record.jumps), default=0)

    def _hindered(self, since, until):
        record = self._record
        down = any(since <= at <= until for at in (*record.starts, *record.stops))
        return down or record.troubled(since, until)

    def _withdrawn(self, case):
        """Whether its asker has left, died, been stopped, or let its lease run out."""
        ask, record = case.ask, self._record
        if ask.gone <= record.now or self._stopped(case):
            return True
        if ask.owner == "kept":  # it outlasts the server, unless that stops as it is stored or collected
            collected = case.closed - 5 if case.row.get("run") else NEVER
            started = max(at for at in record.starts if at <= case.stored)  # a shutdown can wait long for the write
            return any(min(started, case.stored - 5) < at < case.stored + 5 or at > collected for at in record.stops)
        times = sorted(at for at in (case.stored, *ask.renewals, *record.starts, record.now) if at >= case.stored)
        # Limit: a jump ahead between two polls counts against the lease.
        silences = [(since, until) for since, until in pairwise(times) if until not in record.starts]
        return any(until - since + record.jumped_ahead(since - 2, until) > ask.lease - 3 for since, until in silences)

    def _stopped(self, case):
        channel, thread = case.row["channel"], case.row.get("thread") or (case.card and case.card.thread)
        # Whoever may deny one of a turn's requests may stop the turn, and so its other requests.
        siblings = [each.ask for each in self._in_channel[channel] if each.ask.since == case.ask.since]
        may = {ADMIN}.union(*({each.requester, *each.approvers} for each in siblings))
        stops = [
            act.at
            for act in self._record.acts[channel]
            if act.meaning == "stop" and act.user in may and (act.message.thread == thread or channel.startswith("D"))
        ]
        if any(at > case.ask.since for at in stops):
            return True
        # Limit: a `stop` that is heard late can end an action with no card that was asked just after it.
        skew = min(0, self._record.skew(case.stored)) - (CLOCKS_DIFFER_S if case.began_cardless else 0)
        before_a_stop = skew < -0.001 and any(at > case.ask.since + skew for at in stops)
        return self._limit("a late stop", (case.ask.owner == "queue" or case.began_cardless) and before_a_stop)

    # Once the faults are healed

    def settled(self, leftovers):
        self.step()
        for ask in self._record.asks:
            require(not ask.waiting, 3, f"job {ask.number}", "is still waiting")
        for case in self._cases.values():
            self._ended_right(case)
        self._nothing_vanished()
        self._decisions.settled()
        self._questions.settled(self._heard)
        for name, rows in ("turns", "turns"), ("posts", "events WHERE unsent"):
            [(leftovers[name],)] = self._database.execute(f"SELECT COUNT(*) FROM {rows}")
        for key, at in self._database.execute("SELECT key, at / 1e6 FROM inbox WHERE body NOTNULL"):
            # Limit: if the database fails just as a turn takes a message, a restart can hand it over again.
            heard = self._heard.get(round(at, 6), (NEVER,))[-1]
            leftovers[key] = not self._limit("a message will be heard twice", self._record.troubled(heard, heard + 5))
        left = {name: count for name, count in leftovers.items() if count}
        require(not left, 4, "the server", f"is left with {left}")

    def _ended_right(self, case):
        run, card = case.row.get("run"), case.card
        require(case.status != "pending", 3, case, "never ended")
        if case.status == "approved":
            self._record.counts[f"approval: {run}"] += 1
            # Limit: a client that dies holding an approval never reports, and is not taken to have run it.
            require(run in RESULTS or (run and case.ask.gone != NEVER), 3, case, f"is approved, and still {run}")
            require(run != "succeeded" or case.runs, 3, case, "is said to have run, and did not")
            require(run != "unused" or not case.runs, 3, case, "is said to be unused, and ran")
        if case.status == "answered":
            require(self._questions.was_told(case) or self._withdrawn(case), 5, case, "never gave its asker the answer")
            require(repr(case.row["answer"]) in str(card.blocks), 3, case, "is answered, and its card does not say how")
        for each in case.cards:
            require(not each.buttons, 4, case, f"is {case.row['cause']}, and its card {each.code} still has buttons")
        if card and not case.last_card:
            # Limit: Slack may never take the new card. The old one then shows the change.
            shows_it = f"→ {case.amendment.replicas}'" in str(case.cards[-1].blocks)
            require(shows_it and self._hindered(case.stored, NEVER), 2, case, "has no card that shows its edit")
        elif card := case.last_card:
            require(RESULTS.get(run, "") in str(card.blocks), 3, case, f"is {run}, and its card does not say so")
        elif case.row["cause"] == "expired":
            # Limit: a queued action's deadline runs while it waits for its turn, even if a rule would then allow it.
            in_line = case.ask.owner == "queue" and case.row.get("cardless")
            require(self._limit("expired before its turn", in_line), 3, case, "expired with no card")
        if case.row["cause"] == "expired":
            (channel, thread), code = case.place, case.row["code"]
            later = [each for each in self._record.messages[channel] if each.thread == thread]
            notices = [each.text for each in later if each.at > case.closed and each.text.startswith(":hourglass:")]
            require(any(code in text or " more" in text for text in notices), 3, case, "expired in silence")

    def _nothing_vanished(self):
        for channel, acts in self._record.acts.items():
            reasons = [each for each in self._record.messages[channel] if each.user == BOT and each.text[:2] == "<@"]
            reasons = [each for each in reasons if "pass that on" not in each.text]  # a promise, not an outcome
            for act in reversed(acts):  # so that no message is credited with a later one's reason
                if act.via != "typed" or act.retracted != NEVER or not self._is_for_the_bot(act):
                    continue
                if (act.user, round(act.at, 6)) in self._votes or round(act.at, 6) in self._heard:
                    self._record.counts["message: decided, steered or started a turn"] += 1
                    continue
                if (channel, act.message.ts) in self._record.reacted_to:  # in place of a line that they have had
                    continue
                if self._turn_was_stopped(act) or self._dropped_by_a_stop(act):
                    continue
                # Limit: an event that never arrives is sure to be found only by the last look before an expiry.
                if self._limit("event lost, and no last look followed", act.acked == NEVER and not self._was_read(act)):
                    continue
                to_them = (each for each in reasons if each.text.startswith(f"<@{act.user}>") and each.at > act.at)
                reason = next((each for each in to_them if each.thread == act.message.thread), None)
                require(reason, 6, f"{act.user}'s {act.message.text!r} at {act.at:.6f}", "vanished")
                reasons.remove(reason)
                self._record.counts["message: got a reason"] += 1

    def _is_for_the_bot(self, act):
        message = act.message
        if act.mention or message.channel.startswith("D"):
            return True
        cards = [each for each in self._in_channel[message.channel] if each.card and each.placed != NEVER]
        if act.meaning == "answer" and act.names:
            if any(each.row["code"] == act.names and act.user in each.ask.approvers for each in cards):
                return True
        if act.meaning in ("yes", "no"):
            if any(each.card.thread == message.thread and each.card.at < act.at for each in cards):
                return True
        here = message.channel, message.thread
        return any((channel, thread) == here and at < act.at for channel, thread, at in self._heard.values())

    def _turn_was_stopped(self, act):
        """Whether it started a turn, which someone may have stopped before the agent was called."""
        query = "SELECT 1 FROM marks WHERE kind = 'turn' AND at = ?"
        started = self._database.execute(query, (int(act.message.ts.replace(".", "")),)).fetchone()
        stops = (each for each in self._record.acts[act.message.channel] if each.meaning == "stop")
        return started and any(each.at > act.at and _within_earshot(each.message, act.message) for each in stops)

    def _dropped_by_a_stop(self, act):
        said = (each for each in self._record.messages[act.message.channel] if each.user == BOT and each.at > act.at)
        return any("that the agent had not read" in each.text and _within_earshot(each, act.message) for each in said)

    def _was_read(self, act):
        return any(
            case.row["cause"] == "expired"
            and case.card
            and "could not be read" not in case.row["reason"]
            and case.card.thread == act.message.thread
            and case.card.at < act.at < self._earliest_deadline(case)
            for case in self._in_channel[act.message.channel]
        )


def _permitted(ask, act):
    return act.user != GUEST and (act.user in ask.approvers or (act.meaning not in YESES and act.user == ask.requester))


def _is_aimed_at(act, card, *, alone=False):
    """At this card or, unless `alone`, at one that has replaced it."""
    cards = [card] if alone else [card, *card.successors]
    if act.via in ("button", "reaction", "form"):
        return act.message in cards
    return act.names in (None, "all", *(each.code for each in cards)) and _within_earshot(act.message, card)


def _within_earshot(message, card):
    return message.thread == card.thread or card.channel.startswith("D")


def _headings(case):
    """A card may be a step behind its row."""
    if case.status == "answered":
        return ["Answered"]
    if case.status != "approved":
        return [HEADINGS.get(case.row.get("cause"))]
    run = case.row.get("run")
    return ["Approved", *(["Running"] if run else []), *([RUN_HEADINGS[run]] if run in RUN_HEADINGS else [])]


def _seconds(iso):
    return datetime.fromisoformat(iso).timestamp()

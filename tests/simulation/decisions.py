"""Judges what was decided with no person's answer: by a rule, or under a grant. Nothing here comes from Sayso."""

import re
from collections import defaultdict

from tests.simulation.record import GUEST, LONGEST_COMMIT_S, NEVER, require
from tests.simulation.rules import allows, denies, longest_grant_s, needs_a_person, programs_in

CATCH_UP_S = 3  # how long a request waits for a grant's thread to be read
_MAY_END_A_GRANT = ("revoke", "stop", "no", "objection")


class Decisions:
    def __init__(self, record, cases):
        self._record, self._cases = record, cases

    def on_card(self, case):
        require(case.amendment or case.row.get("cause") != "rule", 1, case, "has a card, though it needed no person")

    def on_stored(self, case):
        """Where the rules leave no doubt, nobody is asked."""
        ask, in_force = case.ask, self._in_force(case.ask.asked)
        if case.row.get("cardless"):
            return
        require(not all(denies(each, ask) for each in in_force), 1, case, "goes to people, against a rule")
        if all(allows(each, ask) for each in in_force):
            require(self._may_be_behind(case, ask.asked), 1, case, "goes to people, though a rule allows it")

    def on_edit(self, case):
        """The rules are applied again, to the new arguments, in the commit that stores them."""
        ask, in_force = case.as_edited, self._in_force(case.amendment.at)
        ending = case.status, case.row.get("cause")
        if all(denies(each, ask) for each in in_force):
            require(ending == ("denied", "rule"), 1, case, "goes on after its edit, against a rule")
        elif all(allows(each, ask) for each in in_force) and ending != ("approved", "rule"):
            waits = case.row.get("holds") or self._may_be_behind(case, case.amendment.at)
            require(waits, 1, case, "goes to people after its edit, though a rule allows it")
        elif any(each.name == "ask" and each.holds(ask) and not each.holds(case.ask) for each in in_force[-1]):
            self._record.counts["edited: into an ask rule"] += 1

    def on_close(self, case):
        ask, record = case.as_edited, self._record
        if case.card:
            self.on_card(case)
        if case.amendment:
            record.counts[f"edited: then {case.status} by a rule"] += 1
            require(not case.row.get("under_grants"), 1, case, "was approved under a grant, though it was edited")
        # A queued action is judged when its turn comes, and any other request when it is asked or edited.
        late = ask.owner == "queue" and not record.troubled(ask.asked, record.now) and not record.throttles
        asked = case.amendment.at if case.amendment else ask.asked
        in_force = self._in_force(max(asked, record.settled_at - CATCH_UP_S) if late else asked)
        if case.status == "denied":
            record.counts["decided: denied by a rule"] += 1
            require(any(denies(each, ask) for each in in_force), 3, case, "was denied by no rule")
        elif case.row.get("under_grants"):
            record.counts[f"decided: under a grant, for {ask.owner}"] += 1
            self._check_cover(case, in_force)
        else:
            record.counts[f"decided: allowed by a rule, for {ask.owner}"] += 1
            require(any(allows(each, ask) for each in in_force), 1, case, "was approved, and no rule allows it")

    def on_start(self, case):
        ask = case.ask
        for granting in self._granting(case):
            self._check_live(case, granting)
        # Limit: with no card, a thread is read back from when the server's clock, which may be ahead, says it asked.
        ahead_s = max(0, self._record.skew(ask.asked), self._record.skew(case.stored))
        stops = self._heard(case, "stop", ask, since=case.stored + ahead_s)
        stops += [
            each for each in self._heard(case, "stop", ask, since=case.stored) if each.acked < self._record.settled_at
        ]
        require(not stops, 7, case, f"started after {stops}")

    def settled(self):
        """Each thread in which a rule or a grant decided has one summary, which notifies nobody."""
        record, decided = self._record, defaultdict(list)
        for case in self._cases.values():
            if case.row["cause"] == "rule" and case.ask.thread and not case.card:
                decided[case.place].append(case)
        for (channel, thread), cases in decided.items():
            here = (each for each in record.messages[channel] if each.thread == thread and not each.deleted)
            summaries = [each for each in here if each.text.startswith("Decided without asking")]
            require(len(summaries) == 1, 3, cases[0], f"is in a thread with {len(summaries)} summaries")
            counted = sum(map(int, re.findall(r"(\d+) (?:allowed|approved|denied)", summaries[0].text)))
            require(counted == len(cases), 3, cases[0], f"is one of {len(cases)}, but: {summaries[0].text}")
            require("<@" not in str(summaries[0].blocks), 3, cases[0], "has a summary that mentions someone")

    def check_not_denied(self, case):
        """A request that is collected as it is stored was judged when it was asked."""
        since = case.ask.asked if case.stored >= self._record.now else self._record.settled_at
        require(
            not all(denies(each, case.as_edited) for each in self._in_force(since)), 1, case, "started, against a rule"
        )

    def may_overrule(self, case):
        ask, in_force = case.as_edited, self._in_force(case.ask.asked)
        if case.row["cause"] != "rule":
            return any(denies(each, ask) for each in in_force)
        programs = frozenset().union(*(programs_in(each.ask) for each in self._granting(case)))
        if self._granting(case) and not programs:
            return any(needs_a_person(each, ask) for each in in_force)
        return not all(allows(each, ask, programs) for each in in_force)

    def may_have_ended(self, case):
        """Whether one of its grants has run out, or anyone has done what could end it."""
        record = self._record
        latest = record.now + max([0, *(record.skew(when) for when, _ in record.jumps)])
        for each in self._granting(case):
            yes = each.yes_with_grant
            longest_s = min(longest_grant_s(those, each.ask) for those in self._in_force(each.ask.asked))
            if yes.retracted != NEVER or each.row.get("veto") or latest >= yes.at + min(yes.grant_s, longest_s):
                return True
            if any(act.meaning in _MAY_END_A_GRANT and act.at > yes.at for act in record.acts[case.ask.channel]):
                return True
        return False

    def _check_cover(self, case, in_force):
        ask, granting = case.ask, self._granting(case)
        for each in granting:
            yes = each.yes_with_grant
            require(yes, 1, case, f"was approved under {each}, which gave no grant")
            require((ask.channel, ask.thread) == each.place, 1, case, f"is in another thread than {each}")
            require(_likeness(ask) == _likeness(each.ask), 1, case, f"has another asker, requester or tool than {each}")
            require(yes.user in ask.approvers, 1, case, f"was approved by the grant of {yes.user}, who may not")
            self._check_live(case, each)
        require(case.row["by"] in {each.yes_with_grant.user for each in granting}, 3, case, "names another giver")
        programs = frozenset().union(*(programs_in(each.ask) for each in granting))
        oldest = min(each.yes_with_grant.at for each in granting)

        def covers(those):
            covered = allows(those, ask, programs) if programs else not needs_a_person(those, ask)
            return covered and self._earliest_time() < oldest + longest_grant_s(those, ask)

        require(any(map(covers, in_force)), 1, case, "was approved under a grant that does not cover it")
        for other in self._in_thread(case):
            stands = other.on_hold_since < self._record.settled_at and other.ask.gone == NEVER
            require(not stands, 1, case, f"was approved under a grant, past the hold on {other}")

    def _check_live(self, case, granting):
        record, yes = self._record, granting.yes_with_grant
        longest_s = max(longest_grant_s(each, granting.ask) for each in self._in_force(granting.ask.asked))
        lasts = self._earliest_time() < yes.at + min(yes.grant_s, longest_s)
        require(lasts, 1, case, f"went ahead under the grant of {granting}, which had expired")
        require(yes.retraction_acked >= record.settled_at, 1, case, f"went ahead after {yes} was taken back")
        for word in ("revoke", "stop"):
            revoked = self._heard(case, word, granting.ask, since=yes.at)
            require(not revoked, 7, case, f"went ahead under a grant that was revoked: {revoked}")

    def _heard(self, case, word, about, since):
        """Each time that someone who may deny `about` typed the word in this thread, and Sayso should know by now."""
        record, decided, found = self._record, self._record.settled_at, []
        for act in record.acts[case.ask.channel]:
            if act.meaning == word and act.message.thread == case.ask.thread and since < act.at < decided:
                if act.user != GUEST and act.user in (about.requester, *about.approvers):
                    # Limit: as for a no, Sayso cannot act on words that it has had no sign of.
                    signs = (act.acked, record.withheld.get(act.at, NEVER), *record.reconnects, *record.starts)
                    known = any(act.at <= at < decided for at in signs)
                    record.counts[f"limit: a late {word} was overtaken"] += not known
                    found += [str(act)] * known
        return found

    def _may_be_behind(self, case, at):
        """Limit: nothing passes a request that waits for a person in a thread with a queue."""
        here = [each.ask.owner for each in self._in_thread(case) if each.closed + LONGEST_COMMIT_S >= at]
        return "queue" in here and len(here) > 1

    def _granting(self, case):
        return [self._cases[id] for id in case.row.get("under_grants", ())]

    def _in_thread(self, case):
        return [each for each in self._cases.values() if each.place == case.place]

    def _in_force(self, since):
        """Each set of rules that the server may have had since then."""
        return [each.rules for each in self._record.rule_sets if each.until >= since]

    def _earliest_time(self):
        """The server's time when it decided. Limit: by a clock that is behind, a grant lasts that much longer."""
        record = self._record
        return record.settled_at + min(0, record.skew(record.settled_at), record.skew(record.now))


def _likeness(ask):
    return ask.client, ask.owner in ("turn", "kept", "queue"), ask.requester, ask.tool

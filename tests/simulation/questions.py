"""Judges the answers to questions: who gave each, and what its asker got. Nothing here comes from Sayso."""

from collections import Counter
from datetime import datetime

from tests.simulation.record import require


def answer_in(act, ask):
    """The answer that a message or a click gives to this question, or None if it is not one of the choices."""
    if act.answer is None or not ask.choices:
        return act.answer
    # With the code, any wording of a yes or a no picks the choice of that name.
    is_verdict = act.meaning in ("yes", "no") and act.names not in (None, "all") and not act.grant_s
    words = act.meaning if is_verdict else act.answer.lower().strip("*.!")
    return next((each for each in ask.choices if each.lower() == words), None)


class Questions:
    def __init__(self, record):
        self._record = record
        self._answered = {}  # by the act that gave the answer
        self._yeses = {}  # the action that each act was counted for
        self._told = Counter()  # by ask

    def took(self, act):
        return act in self._answered

    def was_told(self, case):
        return case.ask in self._told

    def on_answer(self, case, possible):
        ask, row = case.ask, case.row
        [vote] = row["votes"]
        act = self._act(case, vote)
        require(act in possible and act.user == row["by"], 1, case, f"took {act}, which is no permitted answer to it")
        require(row["answer"] == answer_in(act, ask), 2, case, f"has the answer {row['answer']!r}, not {act.answer!r}")
        require(act not in self._answered, 2, case, f"took {act}, as another question has")
        require(act not in self._yeses, 1, self._yeses.get(act), f"counts an answer to a question as a yes: {act}")
        self._answered[act] = case
        how = "by a click" if act.via == "button" else "by a typed choice" if ask.choices else "in free text"
        self._record.counts.update((f"answered: {how}", f"answered: for {ask.owner}"))

    def on_votes(self, case):
        """Of an action."""
        for vote in case.row.get("votes", ()):
            if vote["verdict"] == "yes" and (act := self._act(case, vote)):
                is_an_answer = act.meaning == "answer" or act in self._answered
                require(not is_an_answer, 1, case, f"counts an answer to a question as a yes: {act}")
                self._yeses[act] = case

    def on_told(self, ask, case, status, answer):
        given = case.row.get("answer") if case and status == "answered" else None
        require(answer == given, 2, f"job {ask.number}", f"was told {answer!r}, and the answer is {given!r}")
        if status == "answered":
            require(case.ask is ask, 2, case, f"gave its answer to job {ask.number}")
            self._told[ask] += 1
            require(self._told[ask] <= ask.holders, 2, case, "gave its asker the answer twice")

    def settled(self, heard):
        for act, case in self._answered.items():
            require(round(act.at, 6) not in heard, 2, case, f"took {act}, which the agent also got as a message")

    def _act(self, case, vote):
        at = round(datetime.fromisoformat(vote["at"]).timestamp(), 6)
        acts = reversed(self._record.acts[case.ask.channel])
        return next((each for each in acts if each.user == vote["by"] and round(each.at, 6) == at), None)

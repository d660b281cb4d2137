"""Searches a whole message for reasons not to go ahead. A yes is never found this way."""

from sayso.gate.replies.vocabulary import vocabulary


def warnings_in(words: list[str]) -> set[str]:
    """Which of "objection", "condition", "question" and "demand" it holds. The search ends at an objection."""
    _, root, ordinary = vocabulary()
    openers, found, harmless_until = root.next, set(), 0
    for at, word in enumerate(words):
        if word not in openers or at < harmless_until:
            continue
        meaning, end = root.longest(words, at)
        if meaning == "harmless":
            harmless_until = end
        elif meaning in ("condition", "question", "demand"):
            found.add(meaning)
        elif meaning and " ".join(words[at:end]) not in ordinary:
            return {"objection"}
    return found

import pytest
from msgspec.structs import replace

from sayso.gate.transitions import STATES, TABLE, Draft, IllegalMove
from tests.gate.support import kinds, submit

UNTIL_STARTED = ["voted", "held", "lifted", "refused"]
WHILE_PENDING = [
    "referred",
    *UNTIL_STARTED,
    "withdrawn",
    "edited",
    "forwarded",
    "delegated",
    "extended",
    "reminded",
    "escalated",
    "meeting-ended",
]
ALLOWED = {
    "pending": dict.fromkeys(WHILE_PENDING, "pending") | {end: end for end in ("approved", "denied", "answered")},
    "approved": dict.fromkeys([*UNTIL_STARTED, "paused", "granted"], "approved")
    | {"collected": "started", "unused": "unused"},
    "denied": {"explained": "denied", "bypassed": "denied"},
    "unused": {"explained": "unused", "bypassed": "unused"},
    "started": {end: end for end in ("succeeded", "failed", "interrupted", "unused")} | {"lost-touch": "started"},
}
MOVES = sorted({move for _, move in TABLE} | {move for moves in ALLOWED.values() for move in moves})
WAY_TO = {
    "pending": [],
    **{state: [state] for state in ("approved", "denied", "answered")},
    "started": ["approved", "collected"],
    **{state: ["approved", "collected", state] for state in ALLOWED["started"]},
}


@pytest.mark.parametrize("state", STATES)
async def test_each_move_from_a_state_is_stored_with_its_event_or_changes_nothing(gate, state):
    for move in MOVES:
        id = (await submit(gate)).id
        for step in WAY_TO[state]:
            await gate._ledger.change(id, lambda draft, step=step: draft.move(step))
        before = await gate._store.request(id)
        keeps_state = move in ("placed", "copied", "uploaded", "shared") or (
            move in ("revoked", "shortened") and "approved" in WAY_TO[state]
        )
        expected = state if keeps_state else ALLOWED.get(state, {}).get(move)
        changing = gate._ledger.change(id, lambda draft, move=move: draft.move(move))
        if expected is None:
            with pytest.raises(IllegalMove):
                await changing
            assert await gate._store.request(id) == before
        else:
            await changing
            after = await gate._store.request(id)
            assert (after.state, after.version) == (expected, before.version + 1)
            assert (after.closed_at is None) == (expected == "pending")
        assert await kinds(gate, id) == ["asked", *WAY_TO[state], *([move] if expected else [])]


async def test_a_write_that_memory_has_missed_still_wins(gate):
    request = await submit(gate)
    behind_its_back = Draft(request, request.created_at)
    behind_its_back.close("cancelled", "First.")
    await gate._store.save(behind_its_back, lambda committed: None)
    assert gate.peek(request.id) == replace(request, status="pending")
    assert await gate.decide(request.id, "yes", by="U1") == "duplicate"
    assert (await gate.get(request.id)).reason == "First."
    assert gate.pending() == []

"""Makes the next version of a pending request: new arguments, a new code, and what the rules say of them."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace as replace_fields
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from sayso.gate.admission import Admission
from sayso.gate.approvals import BEHIND, Approvals, Cover
from sayso.gate.arguments import expand_arguments, freeze_args
from sayso.gate.asking import Ask, is_command_line
from sayso.gate.editing.pins import check_pins
from sayso.gate.editing.values import changed_values, describe
from sayso.gate.errors import BadValue, Refused
from sayso.gate.files import Files
from sayso.gate.ledger import Ledger
from sayso.gate.policy import holds, votes
from sayso.gate.policy.action import Action
from sayso.gate.policy.grants import programs_of
from sayso.gate.policy.lines import cite
from sayso.gate.policy.people import Directory, Permissions, Place
from sayso.gate.policy.policy import Ruling
from sayso.gate.policy.rulebook import Rulebook
from sayso.gate.policy.terms import OnlyAuthorsLeft, settle_terms
from sayso.gate.request import MOST_EDITS, Act, Edit, EditResult, FileBefore, Request, Terms, Vote
from sayso.gate.transitions import Draft
from sayso.gate.waits import Waits


class Editor:
    def __init__(
        self,
        directory: Directory,
        rules: Rulebook,
        admission: Admission,
        approvals: Approvals,
        ledger: Ledger,
        waits: Waits,
        files: Files,
        is_open_at: Callable[[Draft, datetime], bool],
    ) -> None:
        self._directory, self._rules, self._admission, self._approvals = directory, rules, admission, approvals
        self._ledger, self._waits, self._files, self._is_open_at = ledger, waits, files, is_open_at

    async def edit(
        self, id: str, values: Mapping[str, Any], act: Act, code: str | None, yes: Vote | None
    ) -> EditResult:
        seen = await self._ledger.get(id)
        if seen.edit_made_by(act.message) or seen.status != "pending":
            return "duplicate"
        editor = await self._directory.permissions(act.by, seen)
        if why := editor.why_not_an_approver(seen, act.at):
            await self._ledger.change(id, lambda draft: _refuse(draft, act, why))
            return "forbidden"
        if not seen.is_version(code):
            return "outdated"
        was, changes = seen.args, await _checked(seen, values)
        edit = Edit(
            *(act.by, act.at, act.via, act.message),
            code=seen.code,
            card=seen.card,
            terms=seen.terms,
            was_json=freeze_args({name: was[name] for name in changes}),
        )
        edited = replace(seen, args_json=freeze_args(was | changes), edits=(*seen.edits, edit), votes=())
        action = Action.stored(edited)
        ruling = await self._rules.judge(action, len(edited.args_json))
        edited = replace(edited, terms=await self._terms(edited, action, ruling, editor))
        voter = await self._directory.permissions(act.by, edited)
        changed = "; ".join(await asyncio.to_thread(describe, seen, edited))

        def step(draft: Draft) -> EditResult:
            if not self._is_open_at(draft, act.at) or draft.request.edit_made_by(act.message):
                return "duplicate"
            if draft.request.code != seen.code:
                return "outdated"
            holds.lift_own(draft, act, editor.person)
            event = draft.move(
                "edited",
                code=self._admission.code_after(seen),  # here, so that a code that is taken is tried only once
                args_json=edited.args_json,
                edits=edited.edits,
                votes=(),
                terms=edited.terms,
                file_before=_file_before(seen, changes),
                programs=programs_of(action),
                rules_in_force=tuple(map(cite, ruling.in_force)),
                why_asked=(BEHIND,) if self._is_behind(edited, ruling) else tuple(ruling.why_asked),
                expires_at=_deadline(draft, edited.terms),
            )
            event.credit(act).detail = f"{draft.request.code} replaces {seen.code}. {changed}"
            if self._is_for_a_rule(draft.request, ruling):
                self._approvals.decide(draft, ruling, Cover())
            elif yes and not voter.why_cannot_vote(draft.request, "yes", yes.at):
                early = self._files.is_too_early(seen, yes, voter.person)  # they need no file to read their own words
                votes.count(draft, yes, voter, reason=None, answer=None, refusal=None, shown_at=None, early=early)
            self._waits.collect_at_once(draft)
            return "ok"

        return await self._ledger.change(id, step)

    def _is_behind(self, request: Request, ruling: Ruling) -> bool:
        return ruling.verdict == "allow" and self._approvals.overtakes(request)

    def _is_for_a_rule(self, request: Request, ruling: Ruling) -> bool:
        """No grant covers an edit: its giver agreed to what the asker would ask."""
        return self._approvals.would_decide(request, ruling, Cover()) and not self._is_behind(request, ruling)

    async def _terms(self, edited: Request, action: Action, ruling: Ruling, editor: Permissions) -> Terms:
        if ruling.verdict != "deny" and edited.channel and (ruling.channel or action.channel) != edited.channel:
            raise Refused("With those values, an admin's rule has it asked in another channel. Deny it, and ask again.")
        others = tuple(hold for hold in edited.holds if hold.by not in editor.person.ids)
        if not self._is_for_a_rule(replace(edited, holds=others), ruling):
            ruling = replace_fields(ruling, verdict="ask")
        terms = edited.terms
        ask = Ask(
            tool=edited.tool,
            approvers=edited.own_approvers or None,
            exclude=terms.exclude,
            quorum=terms.own_quorum or None,
            timeout_s=terms.timeout_s,
        )
        authors = (*edited.steered_by, *edited.editors)
        try:
            return await settle_terms(ask, action, ruling, Place(meeting=edited.meeting), authors, self._directory)
        except OnlyAuthorsLeft:
            raise Refused("Self-approval is off, so an editor cannot approve it, and too few others could.") from None
        except Refused as error:
            raise Refused(f"With those values it could not be approved. {error}") from None


async def _checked(request: Request, values: Mapping[str, Any]) -> dict[str, Any]:
    changes = changed_values(request, expand_arguments(values, bytes_allowed=False))
    if len(request.edits) >= MOST_EDITS:
        raise Refused(f"It has been edited {MOST_EDITS} times, which is the limit. Deny it, and ask again.")
    if request.cardless or (request.channel and request.awaits_card):
        raise Refused("Its card has yet to be posted. Try again once it is there.")
    if request.shell in changes and not is_command_line(changes[request.shell]):
        raise BadValue(request.shell, "must be a command line: text, or a list of words.")
    check_pins(request.args, changes)
    try:
        freeze_args(changes)
    except UnicodeError:
        raise Refused("A value has a character that cannot be stored.") from None
    if request.schema_json:
        await asyncio.to_thread(_check_schema, request.schema_json, request.args, changes)
    return changes


def _check_schema(schema_json: str, args: dict[str, Any], changes: dict[str, Any]) -> None:
    from sayso.gate.editing import schema

    schema.check(schema_json, args, changes)


def _file_before(request: Request, changes: dict[str, Any]) -> FileBefore | None:
    """Any argument but the new text may change which file is written."""
    is_same_file = request.file_before is None or changes.keys() == {"content"}
    return request.file_before if is_same_file else FileBefore(is_known=False)


def _deadline(draft: Draft, terms: Terms) -> datetime | None:
    """An edit gains no time. If its values come under a shorter timeout, that runs from now."""
    request = draft.request
    if terms.timeout_s is None or terms.timeout_s == request.terms.timeout_s:
        return request.expires_at
    return min(filter(None, (request.expires_at, draft.now + timedelta(seconds=terms.timeout_s))))


def _refuse(draft: Draft, act: Act, why: str) -> None:
    draft.log("refused").credit(act).detail = f"edit: {why}"

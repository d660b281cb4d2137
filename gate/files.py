"""A request's files: how attachments are stored and read, and the rule that a yes waits until each is shared."""

import asyncio
import hashlib
import zlib
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from sayso.gate import progress
from sayso.gate.errors import Refused
from sayso.gate.ledger import Ledger
from sayso.gate.masking import mask
from sayso.gate.masking.declared import Secrets
from sayso.gate.masking.files import Readable, readable
from sayso.gate.policy.people import Permissions, Person
from sayso.gate.reach import seen_in
from sayso.gate.request import Act, File, Request, Vote
from sayso.gate.routing.incoming import moment
from sayso.gate.store import Store
from sayso.gate.transitions import Draft

Overflows = Callable[[Request], bool]  # whether a part of its action is too long for a card

_READERS = 2  # each may be a process that holds a whole file
_SLICE = 256 * 1024


def pack(attachments: Mapping[str, str]) -> tuple[tuple[File, ...], dict[str, bytes]]:
    """The files, and their contents by digest. They are compressed, so that there is less to sync."""
    files, contents = [], {}
    for name, text in attachments.items():
        digest, packer, parts, size = hashlib.sha256(), zlib.compressobj(1), [], 0
        for start in range(0, len(text), _SLICE):  # encoding holds the GIL, and the other two steps let it go
            data = text[start : start + _SLICE].encode()
            digest.update(data)
            parts.append(packer.compress(data))
            size += len(data)
        files.append(File(name=name, size=size, digest=digest.hexdigest()))
        contents[digest.hexdigest()] = b"".join([*parts, packer.flush()])
    return tuple(files), contents


def named(request: Request, name: str) -> File:
    if found := next((each for each in request.attachments if name in (each.name, mask(each.name))), None):
        return found
    raise Refused("The request has no attachment with that name.")


def file_in(request: Request, file: File) -> File:
    """How this file stands in the thread of the card, or of the copy that `seen_in` gave."""
    to = request.channel if request.shown_copy else None
    same = (each for each in request.files if (each.name, each.digest, each.to) == (file.name, file.digest, to))
    return next(same, File(name=file.name, size=file.size, digest=file.digest, to=to))


def overflow_file(request: Request) -> File:
    """The file for what is too long for the card. It is named for the code, so a new card gets a new one."""
    return file_in(request, File(name=f"{request.code}.txt"))


def to_share(request: Request, overflows: Overflows) -> list[File]:
    """The files that belong in the thread of the card, or of the copy that `seen_in` gave."""
    if request.channel is None:
        return []
    own = [overflow_file(request)] if overflows(request) else []
    return own + [file_in(request, each) for each in request.attachments if each.size]


def hides_an_edit(request: Request, overflows: Overflows) -> bool:
    """Whether its thread has yet to show its edited arguments. Until it does, the action does not start."""
    if not (request.edits and request.channel):
        return False
    return request.awaits_card or any(each.message is None for each in to_share(request, overflows))


def lacks_a_file(request: Request) -> bool:
    """Whether the copy that `seen_in` gave will never have all its files. Its reader can only say no."""
    lost = (each for each in request.files if each.lost and each.to == request.channel)
    return any(each.digest or each.name == overflow_file(request).name for each in lost)


class Files:
    def __init__(self, store: Store, ledger: Ledger, overflows: Overflows) -> None:
        self._store, self._ledger, self._overflows = store, ledger, overflows
        self._reading = asyncio.Semaphore(_READERS)

    def unshared(self, request: Request) -> list[File]:
        """Those that its card, or a copy of it, is still waiting for."""
        shown = (request, *(seen_in(request, copy.channel) for copy in request.copies))
        cards = (each for each in shown if not (each.awaits_card or lacks_a_file(each)))
        return [file for each in cards for file in to_share(each, self._overflows) if file.message is None]

    def hides_an_edit(self, request: Request) -> bool:
        return hides_an_edit(request, self._overflows)

    def is_too_early(self, request: Request, vote: Vote, person: Person) -> bool:
        """Whether this yes came before its giver could read every file. A relayed yes has no time to compare."""
        if vote.verdict == "no" or not request.takes_a_yes:
            return False
        is_timed = vote.via != "relay"
        copy = next((each for each in request.copies if each.person in person.ids), None)
        files = to_share(seen_in(request, copy.channel) if copy else request, self._overflows)
        return any(each.message is None or (is_timed and vote.at < moment(each.message)) for each in files)

    async def read(self, request: Request, file: File) -> Readable:
        """An attachment, masked. Raises `Unavailable`."""
        async with self._reading:
            packed = await self._store.attachment(request.id, file.digest)
            return await readable(packed, file.size, Secrets.of(request.args, request.secret))

    async def uploaded(self, id: str, file: File, upload: str, *, masked: bool) -> None:
        """Record Slack's id for it before it is shared, so that a crash cannot lead to a second copy."""
        await self._record(id, file, "uploaded", id=upload, masked=masked)

    async def shared(self, id: str, file: File, message: str, url: str | None) -> None:
        await self._record(id, file, "shared", message=message, url=url)

    async def lost(self, id: str, file: File, why: str) -> None:
        """Nobody may approve what they cannot read. If the file was for a copy, the other cards can still be used."""

        def step(draft: Draft) -> None:
            request = draft.request
            if file.to is None:
                progress.fail_delivery(draft, why)
            elif request.unstarted and (copy := request.copy_in(file.to)):
                others = (e for e in request.files if (e.name, e.digest, e.to) != (file.name, file.digest, file.to))
                lost = replace(file, id=None, message=None, url=None, lost=True)
                draft.move("copied", files=(*others, lost)).detail = f"{copy.person} lacks {mask(file.name)}."
                draft.announce("redraw")
                draft.announce("redraw", (copy.channel, copy.card))

        await self._ledger.change(id, step)

    async def _record(self, request_id: str, file: File, move: str, **fields: Any) -> None:
        def step(draft: Draft) -> None:
            request = draft.request
            if file not in self.unshared(request):  # it is recorded already, or its card was replaced
                return
            files = [each for each in request.files if each.digest or each.name == overflow_file(request).name]
            files += [file] * (file not in files)
            files[files.index(file)] = replace(file, **fields)
            draft.move(move, files=tuple(files)).detail = file.name

        await self._ledger.change(request_id, step)

    async def reveal(self, id: str, act: Act, permissions: Permissions) -> str | None:
        """Record that this person is shown what a guess masked. Returns the reason if they may not be."""

        def step(draft: Draft) -> str | None:
            request = draft.request
            if not request.unstarted:
                return "this request is closed"
            why = permissions.why_not_an_approver(request, act.at) or permissions.why_cannot_vote(
                request, "yes", act.at
            )
            draft.log("refused" if why else "revealed").credit(act).detail = why and f"reveal: {why}"
            return why

        return await self._ledger.change(id, step)

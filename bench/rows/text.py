"""Long and awkward text, through everything that reads or draws it."""

from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from time import process_time

from bench.figures import Figure
from bench.rig import Rig
from sayso.bot.slack.messages import action, cards, markdown
from sayso.gate import masking, replies
from sayso.gate.arguments import freeze_args
from sayso.gate.clock import now
from sayso.gate.errors import Refused
from sayso.gate.policy import commands
from sayso.gate.request import Request, Terms

# Each nearly matches something, again and again.
_PIECES = ("a", " ", "yes ", "no, ", "*", ":", "<@", "<http://a", "token", "TOKEN=", "a_key ", "curl -u ", "://a:")
_PIECES += ("\N{ZERO WIDTH SPACE}", "```\n", '"', "$a", "password: x\n", "sk-", "eyJ", "mysql ")
_GROWTH = 8


def _card(text: str) -> None:
    args = freeze_args({"text": text[: len(text) // 3]})  # escaped, it must stay under the limit
    request = Request(id="1", code="K7Q2", tool="t", args_json=args, terms=Terms(approvers=("U1",)), created_at=now())
    cards.card(request)
    action.overflow_text(request)


_READERS: dict[str, Callable[[str], object]] = {
    "reply reader": lambda text: replies.read(replies.plain(text, "UBOT")),
    "command parser": commands.parse,
    "masking": masking.mask,
    "card renderer": _card,
    "agent's Markdown": markdown.markdown_parts,
}


def _worst_ms(reader: Callable[[str], object], length: int) -> float:
    def cpu_s(piece: str) -> float:
        text, began = piece * (length // len(piece)), process_time()
        with suppress(Refused):
            reader(text)
        return process_time() - began

    return max(min(cpu_s(piece) for _ in range(2)) for piece in _PIECES) * 1000


async def text(rig: Rig) -> AsyncIterator[Figure]:
    """CPU time for the worst of some awkward texts, and for the worst at an eighth of the length. Linear is 8x."""
    length = rig.sizes.card_kib * 1024
    for name, reader in _READERS.items():
        short = Figure("an eighth", _worst_ms(reader, length // _GROWTH), "ms")
        worst_ms = _worst_ms(reader, length)
        yield Figure(f"{name}, {length:,} characters", worst_ms, "ms", at_most=2 * _GROWTH, reference=short)

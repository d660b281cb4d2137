"""Which calls to Slack go first, when it is limiting them."""

from collections.abc import Callable
from enum import IntEnum


class Priority(IntEnum):
    PERSON = 0  # someone waits for it: a reply, the card that they answered, a read that holds their yes
    CARD = 1  # an asker waits for it
    HOUSEKEEPING = 2
    SUMMARY = 3  # nobody waits for it


Urgency = Priority | Callable[[], Priority]  # a function, if the priority can change while the call waits

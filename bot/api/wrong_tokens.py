"""Logs calls that have a wrong token, at a bounded rate."""

import logging

from cachetools import TTLCache

log = logging.getLogger("sayso")

_QUIET_S = 60
_MOST_ADDRESSES = 10


class WrongTokens:
    """Logs one line a minute for each address. Nothing that the caller wrote is logged, since it may be a secret."""

    def __init__(self) -> None:
        self._logged: TTLCache[str | None, bool] = TTLCache(_MOST_ADDRESSES, _QUIET_S)
        self._skipped = 0

    def note(self, address: str | None, call: str) -> None:
        if address in self._logged or len(self._logged) >= _MOST_ADDRESSES:
            self._skipped += 1
            return
        more = f" {self._skipped:,} more such calls were refused since the last line." if self._skipped else ""
        self._logged[address], self._skipped = True, 0
        log.warning("Refused %s from %s, because its token is missing or wrong.%s", call, address, more)

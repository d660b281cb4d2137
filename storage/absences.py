"""The absences table: who is away, until when, and who is notified in their place."""

from datetime import datetime
from typing import NamedTuple

from sayso.storage.driver import Driver, Sql, Statement, from_us, to_us

_SAVE = Sql(
    "INSERT INTO absences (person, stand_in, ends_at) VALUES (?, ?, ?)"
    " ON CONFLICT (person) DO UPDATE SET stand_in = excluded.stand_in, ends_at = excluded.ends_at"
)


class Absence(NamedTuple):
    person: str
    stand_in: str
    ends_at: datetime


def saving(absence: Absence) -> Statement:
    return _SAVE, (absence.person, absence.stand_in, to_us(absence.ends_at))


async def lasting(driver: Driver, at: datetime) -> list[Absence]:
    rows = await driver.fetch("SELECT person, stand_in, ends_at FROM absences WHERE ends_at > ?", (to_us(at),))
    return [Absence(person, stand_in, from_us(ends_at)) for person, stand_in, ends_at in rows]

"""Numbered migrations, each applied once, in a transaction of its own."""

from importlib.resources import files

from sayso.gate.errors import SetupError
from sayso.storage.driver import Driver

VERSION = "SELECT COALESCE(MAX(version), 0) FROM migrations"


def scripts() -> list[str]:
    folder = files("sayso.storage") / "migrations"
    return [script.read_text("utf-8") for script in sorted(folder.iterdir(), key=lambda script: script.name)]


async def applied(driver: Driver) -> int:
    await driver.migrate("CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY);")
    [(version,)] = await driver.fetch(VERSION)
    return int(version)


async def migrate(driver: Driver) -> None:
    version = await applied(driver)
    known = scripts()
    if version > len(known):
        raise SetupError(
            f"The database has format {version}, from a newer Sayso; this one reads up to {len(known)}. Upgrade Sayso."
        )
    for number, script in enumerate(known[version:], version + 1):
        await driver.migrate(f"{script}\nINSERT INTO migrations (version) VALUES ({number});")

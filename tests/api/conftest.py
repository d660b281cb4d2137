from tests.api.support import bot, http  # noqa: F401

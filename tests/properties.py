"""How many examples Hypothesis tries. `make soak` chooses the longer profile."""

from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.register_profile("soak", settings.get_profile("quick"), max_examples=300)
settings.load_profile("quick")


def times_the_examples(factor):
    """For a property whose examples are unusually cheap, or unusually slow."""
    return settings(max_examples=round(settings.default.max_examples * factor))

"""Finds the examples in the manual, so that tests can run them."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def examples(page, language):
    """The fenced blocks of one language in a page, such as `examples("docs/python.md", "python")`."""
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (ROOT / page).read_text("utf-8"))

"""Reads `--matcher`. An agent says nothing of one that it cannot use or that names no tool, and runs tools unasked."""

import re

from sayso.cli.hook.hosts import Host
from sayso.gate.errors import Refused

# What Python's patterns allow and the agent's do not. Codex's are Rust's, and the others' are JavaScript's.
_NOT_IN_RUST = r"\(\?(?:<?[=!]|[>#(]|P=)|\\[1-9Z]"
_NOT_IN_JAVASCRIPT = r"\(\?(?!:|<?[=!]).|\\[AZ]|[*+?}]\+"
_USUAL_TOOLS = {
    "claude": "Bash PowerShell Write Edit NotebookEdit WebFetch WebSearch Skill Agent",
    "codex": "Bash apply_patch",
    "gemini": "run_shell_command write_file replace web_fetch google_web_search",
}


def read_matcher(host: Host, given: str) -> str:
    """Return it as the agent needs it: `bash, edit` is `Bash|Edit`."""
    spelling = {name.lower(): name for name in (*_USUAL_TOOLS[host.name].split(), *host.harmless)}
    # No tool's name has a space or a comma. One inside braces belongs to a count, as in `x{1,2}`.
    parts = re.split(r"(?:[\s,]*\|[\s,]*|[\s,]+)(?![^{]*\})", given.strip(" \t\r\n,"))
    matcher = "|".join(spelling.get(part.lower(), part) for part in parts)
    try:
        re.compile(".*" if matcher == "*" else matcher)
    except re.error as error:
        raise Refused(f"--matcher is not a regular expression ({error}), so the hook would never run.") from None
    unknown = _NOT_IN_JAVASCRIPT if host.has_lookahead else _NOT_IN_RUST
    if found := next(filter(None, re.findall(rf"({unknown})|\\.", matcher)), None):
        raise Refused(f"{host.title} cannot read `{found}` in --matcher, so the hook would never run.")
    return matcher

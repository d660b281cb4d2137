"""What a value looks like, whatever it is called: generated, a plain fact, or code."""

import re

MASK = "[masked]"

_UNBROKEN = re.compile(r"[A-Za-z0-9]{12,}")
_SPELLED = re.compile(r"[a-z]*+(?:[A-Z][a-z]{2,}+)*+\d{0,4}|\d+")
_PLAIN_FACT = re.compile(
    r"""(?i:true|false|null|none|yes|no|on|off|all)\Z
    |[\w.+-]{2,64}@(?:[a-z0-9-]{1,63}\.){1,8}(?:com|org|net|edu|gov|info|dev|app|example|test|internal|[a-z]{2})\Z
    |(?:~|\.\.?)/|/(?:[a-z_.-]++|Users|Volumes|Library|)(?![\w+])|[A-Z]:\\|[\w.-]++(?:/[\w.-]++)++(?<=\.[a-z]{3})\Z
    |\w{1,20}://|(?:env|file|fd):|stdin\Z""",
    re.VERBOSE,
)
# A generated password has punctuation too. It is code if a program could do something with what follows an operator.
_CODE = re.compile(
    r"""\$[({]|[`\n]|\s[-/~.*$;|&<>]|\w\(["')]|[<>]\(|(?:&&|\|\|)[a-z]{2}|/\.\./
    |[;|&<>](?!\s[\w-]{1,80}+=\S)(?:\s|[.~]{0,2}/|\$\w|['"\\{(]+[a-z]{2}|[a-z]{2,40}+(?:[\s/]|\.(?:sh|py)\b)
        |(?:reboot|halt|shutdown|poweroff|\w{0,2}sh|python\d?|perl|make|id|whoami|env|ls|rm|exit)\b)""",
    re.VERBOSE,
)
_EXPANDED = re.compile(
    r"""(?P<as_secret>(?:pass\w{0,6}|pwd|secret|token|key|credential|authorization|cookie|bearer)["' =:]{1,4}|:|-p)?
    \$\{?(?P<name>\w+)""",
    re.IGNORECASE | re.VERBOSE,
)


def is_random(value: str) -> bool:
    """Whether it has a long run that no word, name or number would have."""
    runs = _UNBROKEN.findall(value[:200].replace("/", "").replace("+", "") if len(value) >= 40 else value)
    return "." not in value and not all(map(_SPELLED.fullmatch, runs))


def is_mixed(value: str) -> bool:
    """Whether it has the letters and digits of a typical password."""
    return len(value) >= 6 and any(map(str.isdigit, value)) and any(map(str.isalpha, value))


def is_plain_fact(value: str) -> bool:
    """Whether it is a switch, an email address, a path or a URL. These say what will happen, or to what."""
    return bool(_PLAIN_FACT.match(value))


def is_code(value: str) -> bool:
    return bool(_CODE.search(value))


def variables_in_use(text: str) -> set[str]:
    """The variables that the text expands in a place where no secret belongs."""
    return {match["name"] for match in _EXPANDED.finditer(text) if not match["as_secret"]} if "$" in text else set()


def steers(name: str, value: str, in_use: set[str]) -> bool:
    """Whether the value may be a command or its target, as in `TOKEN=reboot; $TOKEN`."""
    return name in in_use and not is_random(value)

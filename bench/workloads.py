"""The calls, rules and texts that the rows use. A model wrote them, to be like everyday work."""

import base64
import random
from itertools import count
from typing import Any

Call = tuple[str, dict[str, Any]]  # a tool and its arguments


def _bash(command: str) -> Call:
    return "Bash", {"command": command}


def _read(path: str) -> Call:
    return "Read", {"file_path": path}


def _edit(path: str, old: str, new: str) -> Call:
    return "Edit", {"file_path": path, "old_string": old, "new_string": new}


CODING_RULES = ("allow command:read-only",)
# Claude Code fixes a rounding fault.
CODING_SESSION: tuple[Call, ...] = (
    _bash("git status"),
    _bash("ls -la"),
    _read("README.md"),
    _bash("git log --oneline -10"),
    ("Grep", {"pattern": "def total", "path": "shop"}),
    _read("shop/cart.py"),
    _bash('grep -rn "round(" shop --include="*.py" | head -20'),
    _read("shop/tax.py"),
    ("Glob", {"pattern": "tests/**/test_*.py"}),
    _read("tests/test_cart.py"),
    _bash("pytest tests/test_cart.py -q"),
    _edit("shop/cart.py", "import math", "from decimal import ROUND_HALF_UP, Decimal"),
    _edit("shop/cart.py", "round(total, 2)", 'total.quantize(Decimal("0.01"), ROUND_HALF_UP)'),
    _bash("pytest tests/test_cart.py -q 2>&1 | tail -20"),
    _bash("sed -n 40,80p shop/tax.py"),
    _edit("shop/tax.py", "rate = 0.19", 'rate = Decimal("0.19")'),
    ("Grep", {"pattern": "tax.rate", "path": "."}),
    _read("shop/invoice.py"),
    _edit("shop/invoice.py", "float(total)", "total"),
    _bash("find tests -name '*.py' | wc -l"),
    _read("tests/conftest.py"),
    ("Write", {"file_path": "tests/test_rounding.py", "content": "def test_half_a_cent_rounds_up(cart): ...\n"}),
    _bash("pytest tests/test_rounding.py -x"),
    _read("CHANGELOG.md"),
    _edit("CHANGELOG.md", "## Unreleased\n", "## Unreleased\n\n- Totals round half a cent up.\n"),
    _bash("pytest -q"),
    _bash("git diff --stat"),
    _bash("cd shop && git diff cart.py"),
    _bash('git add -A && git commit -m "Round totals half up"'),
    _bash("git push origin fix-rounding"),
)

SUPPORT_RULES = (
    "allow tool:shop_search_* client:bench",
    "allow tool:refund when args.amount < 100",
    'deny tool:refund because "Finance makes these." when args.amount > 5000',
)
# Eight tickets. For each, an agent finds the order and the payment, and refunds it.
SUPPORT_JOB: tuple[Call, ...] = tuple(
    call
    for order, amount in enumerate((19.9, 45, 12.5, 240, 8, 64.99, 129, 32), 4100)
    for call in (
        ("shop_search_orders", {"email": f"customer{order}@example.com"}),
        ("shop_search_payments", {"order": order}),
        ("refund", {"order": order, "amount": amount}),
    )
)

_SERVICES = [f"service{number}" for number in range(20)]
_VERBS = ("create", "update", "delete", "list", "export", "import", "restart", "scale", "refund", "notify")
TEAM_TOOLS = [f"{service}_{verb}" for service in _SERVICES for verb in _VERBS]
# No rule below decides a call with these arguments, so every condition for its tool is evaluated.
UNDECIDED_ARGS = {"amount": 250, "name": "staging_orders", "region": "home", "customer": "new"}


def team_rules() -> list[str]:
    """1,000 rules, 500 with conditions, for 200 tools in 20 services."""
    lines = []
    for number, tool in enumerate(TEAM_TOOLS):
        lines += [
            f"allow tool:{tool} when args.amount < {number + 10}",
            f'deny tool:{tool} when args.name.startsWith("prod_") && args.amount > {number}',
            f"set timeout {number % 50 + 5}m tool:{tool}",
            f"allow tool:{tool} client:team{number % 20}",
        ]
    for number, service in enumerate(_SERVICES):
        lines += [f'ask tool:{service}_* when args.region == "region{region}"' for region in range(5)]
        lines += [
            f"set remind 2m tool:{service}_*",
            f"set grants 30m tool:{service}_*",
            f"deny tool:{service}_* client:contractor",
            f"set timeout 10m client:team{number}",
            f'allow command:"{service}ctl status *"',
        ]
    return lines


def one_tool_rules(tool: str) -> list[str]:
    """1,000 rules, 500 with conditions, all for one tool."""
    return [
        line
        for number in range(500)
        for line in (f'allow tool:{tool} when args.customer == "c{number}"', f"allow tool:{tool} client:team{number}")
    ]


_COMPANY_RULES = (
    'allow tool:refund when args.customer == "c{n}"',
    "allow tool:app{n}_export when args.rows < {n} && args.format in ['csv', 'json']",
    'deny tool:app{n}_* because "Ask its owner." when args.table.startsWith("billing_{n}")',
    'allow tool:bash command:"tool{n} status *"',
    'deny command:"tool{n} purge *"',
    "set timeout 45m tool:job{n}_*",
    "set approvers @UALICE @UBOB tool:vault{n} #COPS",
    "ask tool:db{n}_drop client:bench",
)


def company_rules(size: int) -> str:
    """A rule file, such as a script writes from a list of customers and services."""
    return "".join(f"{_COMPANY_RULES[n % len(_COMPANY_RULES)].format(n=n + 1)}\n" for n in range(size))


def _repeated(piece: str, size: int) -> str:
    """As many whole pieces as fit, each with its number and some random digits."""
    dice, pieces = random.Random(0), []
    for n in count():
        pieces.append(piece.format(n=n, a=f"{dice.getrandbits(64):016x}", b=f"{dice.getrandbits(64):016x}"))
        if (size := size - len(pieces[-1])) < 0:
            break
    return "".join(pieces[:-1])


def shell_lines(size: int) -> dict[str, str]:
    code = _repeated("def total_{n}(cart): return sum(each.price for each in cart.items if each.kind != {n})\n", size)
    return {
        "a here-document": f"cat > totals.py <<'END'\n{code}END",
        "a script": _repeated("grep -c 'order {n}' logs/{a}.log | sort -n | tail -1 && mv {a}.log old/{b}.log\n", size),
        "a list of files": "rm -f " + _repeated("build/{n}/{a}.o ", size),
        "tiny commands": _repeated("a '';", size),
        "substitutions": _repeated("$(a)", size),
    }


_PLANNED = """  \x1b[33m~\x1b[0m resource "aws_instance" "web_{n}" {{
      \x1b[33m~\x1b[0m ami       = "ami-{a}" -> "ami-{b}"
        key_name  = "deploy-{n}"
        tags      = {{ "Name" = "web-{n}", "Docs" = "https://wiki.example.com/web/{n}" }}
    }}
"""
_LOGGED = "12:00:{n} INFO worker {n} fetched https://api.example.com/orders/{a} with token={b} in 12 ms\n"


def attachments(size: int) -> dict[str, str]:
    return {
        "a plan": _repeated(_PLANNED, size),
        "random text": base64.encodebytes(random.Random(0).randbytes(size)).decode()[:size],
        "a log of secrets": _repeated(_LOGGED, size),
    }

"""A rule's `when` part: an expression in CEL over `args`, `tool`, `client` and `requester`.

The CEL library calls `"100" != 100` true, has no bound on cost, and copies all the arguments to read one. So it runs
only a condition's logic, while guards read the fields, compare them, and charge a budget for each ask.
"""

from sayso.gate.policy.conditions.compiler import compile_tree
from sayso.gate.policy.conditions.facts import Facts, Undecided
from sayso.gate.policy.conditions.syntax import Node, parse

__all__ = ["Condition", "Facts", "Undecided"]


class Condition:
    """A checked and compiled condition. Raises `Refused`, with the position, for one that cannot work."""

    def __init__(self, source: str) -> None:
        tree = parse(source)
        self.source = source
        self._program, self.names = compile_tree(tree)
        self.for_a_huge_number = _for_a_huge_number(tree)  # None unless it is a plain threshold
        self.requires = _required_value(tree)

    def holds(self, facts: Facts) -> bool | Undecided:
        """Never raises."""
        return self._program.run(facts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Condition) and other.source == self.source

    def __hash__(self) -> int:
        return hash(self.source)

    def __repr__(self) -> str:
        return f"Condition({self.source!r})"


def _required_value(tree: Node) -> tuple[str, str | float] | None:
    """The name and the value, if the condition is `args.name == value`, alone or first in a chain of `&&`."""
    match tree:
        case Node("&&", _, (first, *_)):
            return _required_value(first)
        case Node("==", _, (field, Node("literal", _, _, value))) if type(value) in (str, int, float):
            match _path(field):
                case ("args", str(name)):
                    return name, value
    return None


def _for_a_huge_number(tree: Node) -> bool | None:
    """What one field's comparison with a number gives when the field is huge. `has` may guard that field."""
    guarded = None
    if tree.op in ("&&", "||") and len(tree.parts) == 2:
        for guard, rest in tree.parts, tree.parts[::-1]:
            match tree.op, guard:
                case ("&&", has) | ("||", Node("!", _, (has,))) if (has.op, has.value) == ("function", "has"):
                    guarded, tree = has.parts[0], rest
                    break
    if tree.op not in ("<", "<=", ">", ">="):
        return None
    for (field, limit), above in (tree.parts, ">"), (tree.parts[::-1], "<"):
        if limit.op == "literal" and type(limit.value) in (int, float) and (path := _path(field)):
            if guarded is None or _path(guarded) == path:
                return tree.op.startswith(above)
    return None


def _path(node: Node) -> tuple[object, ...] | None:
    match node:
        case Node("name", _, _, "args"):
            return ("args",)
        case Node("field", _, (holder,), key) | Node("index", _, (holder, Node("literal", _, _, key))):
            return (*path, key) if (path := _path(holder)) else None
    return None

"""What a user installs."""

import ast
import re
import subprocess
import sys
import tomllib
from fnmatch import fnmatch
from graphlib import TopologicalSorter

from tests.docs import ROOT

SETUP = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def test_every_source_file_is_shipped():
    """An editable install finds files that a wheel would leave out."""
    for package, folder in SETUP["package-dir"].items():
        for path in (ROOT / folder).rglob("*"):
            inside = path.relative_to(ROOT / folder)
            if path.suffix == ".py":
                assert ".".join((package, *inside.parts[:-1])) in SETUP["packages"], path
            elif path.is_file() and "__pycache__" not in inside.parts:
                assert any(fnmatch(inside.as_posix(), each) for each in SETUP["package-data"][package]), path


def test_a_users_own_bot_py_does_not_get_in_the_way(tmp_path):
    for name in ("bot", "gate", "storage"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('shadowed')")
    subprocess.run([sys.executable, "-c", "from sayso import *; Bot()"], cwd=tmp_path, check=True)


def test_links_in_the_manual_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        prose = re.sub(r"(?ms)^```.*?^```$", "", page.read_text("utf-8"))
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_no_imports_run_in_a_circle():
    """Those inside functions, and those made only for type checkers, count too."""
    imports = {}
    for package, folder in SETUP["package-dir"].items():
        for path in (ROOT / folder).rglob("*.py"):
            module = ".".join((package, *path.relative_to(ROOT / folder).with_suffix("").parts))
            nodes = (node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.ImportFrom))
            imports[module.removesuffix(".__init__")] = [
                (node.module, each.name) for node in nodes for each in node.names
            ]
    graph = {
        module: {f"{source}.{name}" if f"{source}.{name}" in imports else source for source, name in imported}
        for module, imported in imports.items()
    }
    assert "sayso.gate.ledger" in graph["sayso.gate.gate"]
    TopologicalSorter(graph).prepare()  # raises CycleError, which names the circle

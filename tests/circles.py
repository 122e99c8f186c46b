"""Fails if source files import each other in a circle, in Rust or in Python. `make lint` runs it.

A name that a module only re-exports counts as an import of the file that defines it. Tests are left out.
"""

import ast
import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
Words = tuple[str, ...]


def expand(tree: str) -> Iterator[Words]:
    """The paths in a Rust `use` tree: `a::{b, c::d}` gives `a::b` and `a::c::d`. An alias comes last."""
    prefixes: list[Words] = [()]
    path: Words = ()
    for token in [*re.findall(r"\w+|[{},*]", tree), ","]:
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token in ",}":
            if path:
                yield prefixes[-1] + path
            if token == "}":
                prefixes.pop()
        else:
            path += (token,)
            continue
        path = ()


class Crate:
    def __init__(self, source: Path) -> None:
        self.files: dict[Words, Path] = {}
        self.code: dict[Words, str] = {}
        for file in source.rglob("*.rs"):
            module = file.relative_to(source).with_suffix("").parts
            if not module[-1].endswith(("tests", "main")):
                module = module[:-1] if module[-1] in ("lib", "mod") else module
                self.files[module] = file
                code = re.sub(r"//.*", "", file.read_text())
                self.code[module] = re.split(r"#\[cfg\(test\)\]\nmod \w+ \{", code)[0]

    def uses(self, module: Words, kind: str = "") -> Iterator[Words]:
        for tree in re.findall(
            rf"^\s*{kind}(?:pub\S* )?use ([\w\s:{{}},*]*);", self.code[module], flags=re.M
        ):
            yield from expand(tree)

    def home(self, module: Words, path: Words) -> Words | None:
        """The module that defines what `path` names within `module`; `None` outside the crate."""
        if path[0] not in ("crate", "super", "self") and (*module, path[0]) not in self.files:
            return None
        for word in path:
            if word in ("crate", "super", "self"):
                module = {"crate": (), "super": module[:-1], "self": module}[word]
            elif (*module, word) in self.files:
                module = (*module, word)
            else:
                origin = next((use for use in self.uses(module) if use[-1] == word), None)
                home = None if origin is None else self.home(module, origin)
                return module if home is None else home
        return module

    def imports(self) -> Iterator[tuple[Path, Path]]:
        for module, file in self.files.items():
            inline = re.findall(r"\b(?:crate|super)(?:::\w+)+\b(?!::)", self.code[module])
            exported = set(self.uses(module, "(?=pub)"))
            for path in {*self.uses(module), *(tuple(text.split("::")) for text in inline)} - exported:
                home = self.home(module, path)
                if home is not None and home != module:
                    yield file, self.files[home]


def python_imports(file: Path) -> Iterator[tuple[Path, Path]]:
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for name in node.names:
                places = [base / f"{name.name}.py", base.with_suffix(".py"), base / "__init__.py"]
                is_native = name.name == "_native"
                found = next((place for place in places if place.exists() and not is_native), file)
                if found != file:
                    yield file, found


def main() -> None:
    listed = subprocess.run(["git", "ls-files"], cwd=ROOT, capture_output=True, text=True, check=True)
    files = [ROOT / name for name in listed.stdout.splitlines()]
    edges = [edge for file in files if file.match("src/lib.rs") for edge in Crate(file.parent).imports()]
    edges += [edge for file in files if file.suffix == ".py" for edge in python_imports(file)]
    circles = 0
    while True:
        order = graphlib.TopologicalSorter[Path]()
        for edge in edges:
            order.add(*edge)
        try:
            order.prepare()
            break
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            print("a circle of imports:", " -> ".join(str(file.relative_to(ROOT)) for file in circle))
            edges = [edge for edge in edges if edge != (circle[0], circle[1])]
            circles += 1
    sys.exit(circles > 0)


if __name__ == "__main__":
    main()

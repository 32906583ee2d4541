"""The modules of these crates form no cycle, so each can be read without those above it."""

import graphlib
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CRATES = ["runtime/core", "runtime/capi", "tools/vgpu"]

Module = tuple[str, ...]


def code_of(file: Path) -> str:
    """Without comments, and without the tests at its end."""
    text = re.split(r"^#\[cfg\(test\)\]\nmod \w+ \{", file.read_text(), flags=re.MULTILINE)[0]
    return re.sub(r"//.*", "", text)


def paths(code: str) -> Iterator[list[str]]:
    """Each path that a `use` names, or that starts at a module of this crate."""
    for tree in re.findall(r"\buse\s+([^;]+);", code):
        prefixes: list[list[str]] = [[]]
        path: list[str] = []
        for word in re.findall(r"\w+|[{},]", tree + ","):
            if word == "{":
                prefixes.append(prefixes[-1] + path)
            elif word in ",}" and path:
                yield prefixes[-1] + path
            if word == "}":
                prefixes.pop()
            path = [] if word in "{}," else [*path, word]
    rest = re.sub(r"\buse\s+[^;]+;", "", code)
    yield from (path.split("::") for path in re.findall(r"\b(?:crate|super)(?:::\w+)+", rest))


def imports(source: Path) -> dict[Module, set[Module]]:
    files = {}
    for file in source.rglob("*.rs"):
        parts = file.relative_to(source).with_suffix("").parts
        if parts[-1] != "tests":
            files[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = file

    def resolve(module: Module, path: list[str]) -> Module:
        for word in path:
            if word in ("crate", "super"):
                module = module[:-1] if word == "super" else ()
            elif (*module, word) in files:
                module = (*module, word)
            elif word != "self":
                break
        return module

    return {
        module: {resolve(module, path) for path in paths(code_of(file))} - {module}
        for module, file in files.items()
    }


def cycle_in(graph: dict[Module, set[Module]]) -> str:
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return " uses ".join("::".join(it) or "crate" for it in reversed(error.args[1]))
    return ""


@pytest.mark.parametrize("crate", CRATES)
def test_neither_files_nor_folders_form_a_cycle(crate):
    graph = imports(ROOT / crate / "src")
    assert sum(map(len, graph.values())) > len(graph)
    assert cycle_in(graph) == ""
    folders = {}
    for module, used in graph.items():
        folders.setdefault(module[:1], set()).update({it[:1] for it in used} - {module[:1]})
    assert cycle_in(folders) == ""


def test_a_cycle_is_found(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "lib.rs").write_text("mod a; mod b;")
    (tmp_path / "a/mod.rs").write_text("mod inner; pub use inner::Thing;")
    (tmp_path / "a/inner.rs").write_text("use crate::{Other, b::{self, Part}};")
    (tmp_path / "b.rs").write_text("fn make() { super::a::Thing::new(); }")
    assert set(cycle_in(imports(tmp_path)).split(" uses ")) == {"a", "a::inner", "b"}

"""Holds each library crate's API against its record in rust/."""

import json
import os
import re
from pathlib import Path

import pytest

from tests.harness.cargo import cargo, target_folder

HERE = Path(__file__).resolve().parent

# Each package whose API is a promise, and the name of its library.
CRATES = {
    "hsa-runtime": "hsa",
    "hsa-vgpu": "hsa_vgpu",
    "hsa-loader": "hsa_loader",
    "hsa-build": "hsa_build",
    "kfd-sys": "kfd_sys",
}
# Whoever sees another crate's type in a signature depends on that crate's version too.
PUBLIC_DEPENDENCIES = {"core", "alloc", "std", "kfd_sys", "zerocopy"}
# No program can rely on a trait that a type lacks, or on an unstable one.
NO_PROMISE = re.compile(r"impl.* (!core::\S+|core::marker::(Freeze|UnsafeUnpin)) for ")
# Where an item is defined is a crate's own affair. `limits` is the only public module.
PRIVATE_MODULES = re.compile(rf"\b({'|'.join(CRATES.values())})(::(?!limits)[a-z_]+)+(?=::[A-Z])")

pytestmark = pytest.mark.xdist_group("baselines")


@pytest.fixture(scope="module")
def descriptions(tmp_path_factory):
    """The folder with rustdoc's JSON for each library."""
    # The format is unstable. Set for all of cargo, the variable would rebuild the dependencies.
    rustdoc = tmp_path_factory.mktemp("rustdoc") / "rustdoc"
    rustdoc.write_text('#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc "$@"\n')
    rustdoc.chmod(0o755)
    settings = {"RUSTDOC": rustdoc, "RUSTDOCFLAGS": "-Zunstable-options --output-format=json"}
    cargo("doc", "--no-deps", "--lib", *(f"--package={it}" for it in CRATES), **settings)
    return target_folder() / "doc"


def closed_sets(index, public):
    """What a program must name in full. As one line each, they cannot grow unnoticed."""
    for item in (index[it] for it in public if it in index):
        if "non_exhaustive" in item["attrs"]:
            continue
        match item["inner"]:
            case {"enum": {"variants": ids, "has_stripped_variants": False}}:
                kind = "variants"
            case {"struct": {"kind": {"plain": {"fields": ids, "has_stripped_fields": False}}}}:
                kind = "fields"
            case {"variant": {"kind": {"struct": {"fields": ids, "has_stripped_fields": False}}}}:
                kind = "fields"
            case {"trait": {"items": members}}:
                kind = "required items"
                ids = [it for it in members if not has_default(index[str(it)])]
            case _:
                continue
        names = sorted(index[str(it)]["name"] for it in ids)
        yield f"all {kind} of {item['name']}: {', '.join(names) or 'none'}"


def has_default(item):
    match item["inner"]:
        case {"function": {"has_body": it}} | {"assoc_const": {"value": it}}:
            return bool(it)
    return False


def listing(description):
    lister = [f"--manifest-path={HERE}/lister/Cargo.toml", f"--target-dir={target_folder()}/lister"]
    output = cargo("run", "--locked", *lister, "--", description)
    items = [line.split(" ", 1) for line in output.splitlines()]
    lines = [PRIVATE_MODULES.sub(r"\1::_", line) for _, line in items if not NO_PROMISE.match(line)]
    index = json.loads(description.read_bytes())["index"]
    return lines + sorted(closed_sets(index, {number for number, _ in items}))


@pytest.mark.parametrize("package", CRATES)
def test_api(descriptions, package):
    lines = listing(descriptions / f"{CRATES[package]}.json")
    record = HERE / f"rust/{package}.txt"
    recorded = record.read_text().splitlines()

    gone = [line for line in recorded if line not in lines]
    added = [line for line in lines if line not in recorded]
    changes = "\n".join([*(f"- {line}" for line in gone), *(f"+ {line}" for line in added)])
    if gone:
        pytest.fail(f"promised lines are gone or changed:\n{changes}", pytrace=False)
    crates = set(re.findall(r"(?<![\w:])([a-z]\w*)::", "\n".join(lines)))
    assert crates - PUBLIC_DEPENDENCIES <= {CRATES[package]}, "a signature names another crate"
    if os.environ.get("UPDATE_BASELINES"):
        record.write_text("".join(f"{line}\n" for line in lines))
    elif added:
        pytest.fail(f"UPDATE_BASELINES=1 records these additions:\n{changes}", pytrace=False)

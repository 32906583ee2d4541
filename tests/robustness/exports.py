"""Writes the table of support/exports.h from the library's symbol list and AMD's prototypes."""

import re
from collections.abc import Iterator
from pathlib import Path

HEADERS = """hsa.h hsa_ext_amd.h hsa_ext_image.h hsa_ven_amd_loader.h
    hsa_ven_amd_pc_sampling.h""".split()
# The prototypes that AMD has added since those headers.
NEWER = Path(__file__).resolve().parents[1] / "conformance/support/newer.h"
HANDLES = """agent signal signal_group region amd_memory_pool cache isa wavefront executable
    executable_symbol code_object code_symbol code_object_reader loaded_code_object
    ext_image ext_sampler""".split()
NUMBERS = ("hsa_signal_value_t", "hsa_file_t", "hsa_callback_data_t")
LOADER_TABLE = "hsa_ven_amd_loader_1_03_pfn_t"

# A comma that is not inside a callback's own list.
SEPARATOR = re.compile(r",(?![^()]*\))")
PROTOTYPE = re.compile(r"\b(\w+)\s+(hsa_\w+)\s*\(([^;{]*)\)\s*;")


def describe(parameter: str) -> str:
    if callback := re.search(r"\(\s*\*\s*(\w+)\s*\)", parameter):
        return f'{{CALLBACK, "{callback[1]}"}}'
    *_, type_name, name = re.findall(r"\w+", parameter)
    stars = parameter.count("*") + parameter.count("[")
    if stars:
        kind = "QUEUE" if (type_name, stars) == ("hsa_queue_t", 1) else "POINTER"
    elif type_name[4:-2] in HANDLES:
        kind = type_name[4:-2].upper()
    elif type_name.endswith(("_handler", "_callback_t")):
        kind = "CALLBACK"
    else:
        kind = "ENUM" if type_name.startswith("hsa_") and type_name not in NUMBERS else "NUMBER"
    return f'{{{kind}, "{name}"}}'


def rows(symbols: Path, include: Path) -> Iterator[str]:
    text = "".join(path.read_text() for path in [*(include / "hsa" / it for it in HEADERS), NEWER])
    text = re.sub(r"/\*.*?\*/|//[^\n]*|HSA_API|HSA_DEPRECATED", " ", text, flags=re.DOTALL)
    prototypes = {name: (result, rest) for result, name, rest in PROTOTYPE.findall(text)}
    exported = re.findall(r"^hsa_\w+", symbols.read_text(), re.MULTILINE)
    in_table = [name for name in prototypes if name.startswith("hsa_ven_amd_loader_")]
    for name in exported + in_table:
        # Those that these headers lack only refuse, and read no argument.
        result, parameters = prototypes.get(name, ("hsa_status_t", ""))
        parts = [part for part in SEPARATOR.split(parameters) if part.strip() not in ("", "void")]
        place = f"0, offsetof({LOADER_TABLE}, {name})" if name in in_table else f"at_{name}, 0"
        has_status = int(result == "hsa_status_t")
        yield f'{{"{name}", {place}, {has_status}, {{{", ".join(map(describe, parts))}}}}},'


def source(symbols: Path, include: Path) -> str:
    table = "\n".join(rows(symbols, include))
    names = re.findall(r"\bat_(\w+)", table)
    declarations = "".join(f'void at_{name}(void) __asm__("{name}");\n' for name in names)
    includes = '#include "suite.h"\n#include "exports.h"\n'
    return f"{includes}{declarations}const struct export exports[] = {{\n{table}\n{{0}}}};\n"

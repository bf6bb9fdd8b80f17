#!/usr/bin/env python3
"""Checks that dependencies point down the layers, and that no modules form a cycle.

usage: .ci/layers.py [OBJECT-FOLDER]

Run it from the top of the repository. A module is a source file together with its header. It
depends on the modules whose headers it includes and, if the build's objects are given, on those
whose symbols it uses. docs/internals/architecture.md says what each layer is for.
"""

import graphlib
import re
import subprocess
import sys
from pathlib import Path

BASE = ["proto/base"]
PROTO = [*BASE, "proto/wire", "proto/ledger", "proto/channel"]

# Each part's layers, from the bottom up. A layer may use itself and those that come before it.
PARTS = [
    [*PROTO, "daemon/base", "daemon/config", "daemon/store", "daemon/model", "daemon/audit",
     "daemon/net", "daemon/engine", "daemon/startup", "daemon/methods", "daemon/supervisor",
     "daemon"],
    [*PROTO, "client/include", "client/src/base", "client/src/connection", "client/src/model",
     "client/src/slots", "client/src/channel", "client/src/api"],
    [*BASE, "proto/wire", "client/include", "client/python/src"],
    ["client/include", "client/gstreamer"],
    [*BASE, "client/include", "client/ctl/output", "client/ctl/symbols", "client/ctl/requests",
     "client/ctl/reports", "client/ctl/cli", "client/ctl/messages", "client/ctl/run",
     "client/ctl/top", "client/ctl/commands", "client/ctl"],
]

Graph = dict[Path, set[Path]]


def module_of(file: Path) -> Path:
    return file.with_suffix("")


def sources() -> list[Path]:
    return [file for top in ("proto", "daemon", "client") for file in Path(top).rglob("*.[ch]")
            if not {"examples", "build"} & set(file.parts)]


def add_includes(graph: Graph, files: list[Path]) -> None:
    for file in files:
        for name in re.findall(r'^\s*#\s*include\s*["<](.+)[">]', file.read_text(), re.MULTILINE):
            for folder in (file.parent, Path(), Path("client/include")):
                if (folder / name).is_file():
                    header = (folder / name).resolve().relative_to(Path.cwd())
                    graph[module_of(file)].add(module_of(header))
                    break


def symbols(objects: list[Path], option: str) -> list[tuple[Path, str]]:
    listing = subprocess.run(["nm", "--print-file-name", "--extern-only", option, *objects],
                             capture_output=True, text=True, check=True).stdout
    return [(Path(line.split(":")[0]), line.split()[-1]) for line in listing.splitlines()]


def add_calls(graph: Graph, folder: Path) -> None:
    """Finds what includes cannot show: a function that is declared in another module's header."""
    for layers in PARTS:
        modules = {folder / f"{module}.o": module for module in graph
                   if str(module.parent) in layers and (folder / f"{module}.o").is_file()}
        if not modules:
            continue
        homes = {name: modules[file] for file, name in symbols([*modules], "--defined-only")}
        for file, name in symbols([*modules], "--undefined-only"):
            if name in homes:
                graph[modules[file]].add(homes[name])


def may_use(layer: str, other: str) -> bool:
    return any(other in layers[:layers.index(layer) + 1] for layers in PARTS if layer in layers)


def problems(graph: Graph) -> list[str]:
    found = []
    for module, used in sorted(graph.items()):
        used.discard(module)
        layer = str(module.parent)
        if not may_use(layer, layer):
            found.append(f"{module}: {layer} is not one of the layers in .ci/layers.py")
            continue
        found += [f"{module} uses {other}, which is not below it"
                  for other in sorted(used) if not may_use(layer, str(other.parent))]
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        found.append("a cycle: " + " uses ".join(map(str, reversed(error.args[1]))))
    return found


def main() -> int:
    files = sources()
    graph: Graph = {module_of(file): set() for file in files}
    add_includes(graph, files)
    if len(sys.argv) > 1:
        add_calls(graph, Path(sys.argv[1]))
    found = problems(graph)
    for problem in found:
        print(problem, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())

"""Builds the extension with libpoolclient compiled in, from the repository's own sources.

An sdist has a copy of those sources in library/, laid out as in the repository.
"""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

HERE = Path(__file__).resolve().parent
ROOT = HERE / "library" if (HERE / "library").is_dir() else HERE.parent.parent
FOLDERS = ("proto", "client/include", "client/src", "client/python/src")


def files(*patterns: str) -> list[str]:
    return [str(path) for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def version() -> str:
    found = re.findall(r'#define POOLD_VERSION "(.*)"', (ROOT / "proto/wire/limits.h").read_text())
    return str(found[0])


def output_of(program: str, *arguments: str) -> str:
    return subprocess.run([*shlex.split(program), *arguments], capture_output=True, text=True,
                          check=True).stdout.strip()


def msgpack_flags() -> tuple[list[str], list[str]]:
    """For compiling and for linking: statically, where the system has the archive."""
    pkg_config = os.environ.get("PKG_CONFIG", "pkg-config")
    for module in ("msgpack-c", "msgpack"):
        try:
            compiling, linking, folder = (output_of(pkg_config, option, module)
                                          for option in ("--cflags", "--libs", "--variable=libdir"))
        except (OSError, subprocess.CalledProcessError):
            continue
        archives = [f"lib{word[2:]}.a" for word in linking.split() if word.startswith("-l")]
        paths = [output_of(os.environ.get("CC", "cc"), f"-print-file-name={name}")
                 if not Path(folder, name).is_file() else str(Path(folder, name))
                 for name in archives]
        is_static = all(map(os.path.isabs, paths))
        return shlex.split(compiling), paths if is_static else shlex.split(linking)
    raise SystemExit("poolclient needs pkg-config and msgpack-c to build. On Debian or Ubuntu: "
                     "apt-get install pkg-config libmsgpack-c-dev (or libmsgpack-dev)")


class BuildWithLibrary(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Extension) -> None:
        """The library becomes one object whose inner names are local, as in libpoolclient.a."""
        library = os.path.join(self.build_temp, "poolclient.o")
        self.mkpath(self.build_temp)
        self.spawn([*self.compiler.compiler_so, "-r", "-nostdlib", "-fno-lto", "-o", library,
                    *extension.extra_compile_args, *files("client/src/**/*.c", "proto/*/*.c")])
        self.spawn([os.environ.get("OBJCOPY", "objcopy"), "--wildcard",
                    "--keep-global-symbol=poold_*", library])
        extension.extra_objects = [library]
        super().build_extension(extension)


class SdistWithLibrary(sdist):  # type: ignore[misc]
    def make_release_tree(self, base_dir: str, listed: list[str]) -> None:
        own = [name for name in listed if not os.path.isabs(name) and not name.startswith("src/")]
        super().make_release_tree(base_dir, [*own, "core.map"])
        for folder in FOLDERS:
            shutil.copytree(ROOT / folder, Path(base_dir, "library", folder), dirs_exist_ok=True)


compile_flags, link_flags = msgpack_flags()
setup(
    version=version(),
    packages=["poolclient"],
    package_data={"poolclient": ["*.pyi", "py.typed"]},
    include_package_data=False,
    ext_modules=[Extension(
        "poolclient._core",
        sources=files("client/python/src/*.c"),
        depends=files(*(f"{folder}/**/*.[ch]" for folder in FOLDERS)),
        define_macros=[("Py_LIMITED_API", "0x030b0000")],
        extra_compile_args=["-std=c11", "-D_GNU_SOURCE", "-pthread", "-fvisibility=hidden",
                            f"-I{ROOT}", f"-I{ROOT}/client/include", *compile_flags],
        extra_link_args=["-pthread", f"-Wl,--version-script={HERE / 'core.map'}", *link_flags],
        py_limited_api=True,
    )],
    cmdclass={"build_ext": BuildWithLibrary, "sdist": SdistWithLibrary},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)

"""Builds the extension, poold and poolctl from the repository's own sources.

Libraries are linked statically, so that the wheel needs only libc. An sdist has a copy of the
sources in library/, laid out as in the repository.
"""

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

HAS_STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")
HERE = Path(__file__).resolve().parent
ROOT = HERE / "library" if (HERE / "library").is_dir() else HERE.parent.parent
FOLDERS = ("proto", "daemon", "client/include", "client/src", "client/ctl", "client/python/src")
PKG_CONFIG = os.environ.get("PKG_CONFIG", "pkg-config")
OBJCOPY = os.environ.get("OBJCOPY", "objcopy")

# Each library's Debian package, and the names that pkg-config may know it by.
LIBRARIES = {
    "msgpack": ("libmsgpack-dev", "msgpack-c", "msgpack"),
    "uv": ("libuv1-dev", "libuv"),
    "jansson": ("libjansson-dev", "jansson"),
    "dw": ("libdw-dev", "libdw"),
    "curses": ("libncurses-dev", "ncursesw"),
}
PARTS_OF_LIBC = ("c", "m", "dl", "rt", "pthread")


def files(*patterns: str) -> list[str]:
    return [str(path) for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def version() -> str:
    found = re.findall(r'#define POOLD_VERSION "(.*)"', (ROOT / "proto/wire/limits.h").read_text())
    return str(found[0])


def words_from(program: str, *arguments: str) -> list[str]:
    """Returns the program's output, which is empty if it fails or is missing."""
    try:
        return shlex.split(subprocess.run([*shlex.split(program), *arguments], capture_output=True,
                                          text=True, check=True).stdout)
    except (OSError, subprocess.CalledProcessError):
        return []


def find_modules(compiler: str) -> dict[str, str]:
    """Returns pkg-config's name for each library, or ends the build with all that is missing."""
    tools = {"gcc": compiler, "binutils": OBJCOPY, "pkg-config": PKG_CONFIG}
    missing = [package for package, tool in tools.items() if not words_from(tool, "--version")]
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        missing.append("python3-dev")
    modules = {}
    for library, (package, *names) in LIBRARIES.items():
        known = [name for name in names if words_from(PKG_CONFIG, "--modversion", name)]
        if known:
            modules[library] = known[0]
        else:
            missing.append(package)
    if missing:
        raise SystemExit("Building poolclient from source needs these, by their Debian and Ubuntu "
                         f"names:\n\n    apt-get install {' '.join(missing)}\n\n"
                         "A wheel that was built on another machine needs none of them.")
    return modules


def archive_of(name: str, compiler: str, folders: list[str]) -> str | None:
    for file in (f"lib{name}.a", f"lib{name}_a.a"):
        found = [*(os.path.join(folder, file) for folder in folders),
                 *words_from(compiler, f"-print-file-name={file}")]
        for path in found:
            if os.path.isabs(path) and os.path.isfile(path):
                return path
    return None


def link_flags(module: str, compiler: str) -> list[str]:
    """Links statically, where the system has the archives of the module and of all that it uses."""
    words = words_from(PKG_CONFIG, "--static", "--libs", module)
    folders = [*words_from(PKG_CONFIG, "--variable=libdir", module),
               *(word[2:] for word in words if word.startswith("-L"))]
    flags = [archive_of(word[2:], compiler, folders)
             if word.startswith("-l") and word[2:] not in PARTS_OF_LIBC else word for word in words]
    if flags and all(flags):
        return ["-Wl,--start-group", *filter(None, flags), "-Wl,--end-group"]
    print(f"warning: {module} has no static library here, so the wheel will need the shared one")
    return words_from(PKG_CONFIG, "--libs", module)


class BuildWithPrograms(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Extension) -> None:
        compiler = shlex.join(self.compiler.linker_exe)
        modules = find_modules(compiler)
        links = {library: link_flags(module, compiler) for library, module in modules.items()}
        extension.extra_compile_args += words_from(PKG_CONFIG, "--cflags", *modules.values())
        objects = self.compile_all(files("proto/*/*.c", "client/src/**/*.c", "daemon/**/*.c",
                                         "client/ctl/**/*.c"), extension.extra_compile_args)

        def under(*folders: str) -> list[str]:
            starts = tuple(os.path.join(self.build_temp, folder, "") for folder in folders)
            return [path for path in objects if path.startswith(starts)]

        # The library becomes one object whose inner names are local, as in libpoolclient.a.
        library = os.path.join(self.build_temp, "poolclient.o")
        self.spawn([*self.compiler.compiler_so, "-r", "-nostdlib", "-fno-lto", "-o", library,
                    *under("client/src", "proto")])
        self.spawn([OBJCOPY, "--wildcard", "--keep-global-symbol=poold_*", library])
        self.link_program("poold", *under("daemon", "proto"), *links["uv"], *links["msgpack"])
        self.link_program("poolctl", *under("client/ctl", "proto/base"), library, *links["msgpack"],
                          *links["jansson"], *links["dw"], *links["curses"])
        extension.extra_objects = [library]
        extension.extra_link_args += links["msgpack"]
        super().build_extension(extension)

    def compile_all(self, sources: list[str], flags: list[str]) -> list[str]:
        def compile_one(source: str) -> str:
            path = Path(self.build_temp, Path(source).relative_to(ROOT)).with_suffix(".o")
            path.parent.mkdir(parents=True, exist_ok=True)
            self.spawn([*self.compiler.compiler_so, *flags, "-UNDEBUG", "-fno-lto", "-c", source,
                        "-o", str(path)])
            return str(path)

        self.build_temp: str = os.path.abspath(self.build_temp)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as workers:
            return list(workers.map(compile_one, sources))

    def link_program(self, name: str, *inputs: str) -> None:
        folder = os.path.join(self.build_lib, "poolclient", "bin")
        self.mkpath(folder)
        self.spawn([*self.compiler.linker_exe, "-pthread", "-o", os.path.join(folder, name),
                    "-Wl,--as-needed,--strip-debug,-z,relro,-z,now",
                    *shlex.split(os.environ.get("LDFLAGS", "")), *inputs])

    def copy_extensions_to_source(self) -> None:
        """This is for an editable install."""
        super().copy_extensions_to_source()
        self.copy_tree(os.path.join(self.build_lib, "poolclient", "bin"),
                       str(HERE / "poolclient" / "bin"))


class SdistWithLibrary(sdist):  # type: ignore[misc]
    def make_release_tree(self, base_dir: str, listed: list[str]) -> None:
        own = [name for name in listed if not os.path.isabs(name) and not name.startswith("src/")]
        super().make_release_tree(base_dir, [*own, "core.map"])
        for folder in FOLDERS:
            shutil.copytree(ROOT / folder, Path(base_dir, "library", folder), dirs_exist_ok=True)


setup(
    version=version(),
    packages=["poolclient"],
    package_data={"poolclient": ["*.pyi", "py.typed"]},
    include_package_data=False,
    ext_modules=[Extension(
        "poolclient._core",
        sources=files("client/python/src/*.c"),
        depends=files(*(f"{folder}/**/*.[ch]" for folder in FOLDERS)),
        define_macros=[("Py_LIMITED_API", "0x030b0000")] if HAS_STABLE_ABI else [],
        extra_compile_args=["-std=c11", "-D_GNU_SOURCE", "-pthread", "-fvisibility=hidden",
                            f"-I{ROOT}", f"-I{ROOT}/client/include"],
        extra_link_args=["-pthread", f"-Wl,--version-script={HERE / 'core.map'}"],
        py_limited_api=HAS_STABLE_ABI,
    )],
    cmdclass={"build_ext": BuildWithPrograms, "sdist": SdistWithLibrary},
    options={"bdist_wheel": {"py_limited_api": "cp311"} if HAS_STABLE_ABI else {}},
)

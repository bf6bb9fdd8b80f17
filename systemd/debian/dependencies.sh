#!/bin/sh
# usage: dependencies.sh check|install GROUP-OR-PACKAGE...
#        dependencies.sh unpack FOLDER PACKAGE
#
# Finds what is missing by trying to use it, so that `check` works on any distribution and installs
# nothing. `install` says what it is about to install, and then uses apt-get. An argument that is
# not a group in the table is the name of a Debian package. "a|b" is the first that apt knows.
# `unpack` only puts a package's files in a folder, so none of its services starts.
set -eu

table() {
    cat <<TABLE
build  gcc                             runs ${CC:-cc}
build  libc6-dev                       header stdio.h
build  binutils                        runs objcopy
build  pkg-config                      runs ${PKG_CONFIG:-pkg-config}
build  libuv1-dev                      library uv.h libuv
build  libmsgpack-c-dev|libmsgpack-dev library msgpack.h msgpack-c msgpack
build  libjansson-dev                  library jansson.h jansson
build  libdw-dev                       library elfutils/libdw.h libdw
build  libncurses-dev                  library curses.h ncursesw
build  go-md2man                       runs go-md2man
test   libvterm-dev                    library vterm.h vterm
test   libcmocka-dev                   library cmocka.h cmocka
test   g++                             runs ${CXX:-g++}
test   cmake                           runs cmake
test   python3-msgpack                 python msgpack
test   spin                            runs spin
test   dpkg-dev                        runs dpkg-shlibdeps
python python3-dev                     python_headers
test   python3-dev                     python_headers
test   python3-numpy                   python numpy
test   python3-setuptools              python setuptools
test   python3-wheel                   python wheel
test   python3-build                   python build
test   python3-pip                     python pip
test   python3-venv                    python ensurepip
test   python3-wheel-whl               wheel_file wheel
test   systemd                         runs systemd-analyze
test   valgrind                        runs valgrind
test   procps                          runs pgrep
test   git                             runs git
optional python3-torch                 python torch
optional python3-pandas                python pandas
optional libgstreamer-plugins-base1.0-dev library gstreamer-1.0/gst/video/video.h gstreamer-video-1.0
optional gstreamer1.0-tools            runs gst-launch-1.0
optional gstreamer1.0-plugins-base     runs_element theoraenc
fuzz   clang                           runs clang
fuzz   libclang-rt-dev                 libfuzzer
lint   clang-format                    runs clang-format
lint   clang-tidy                      runs clang-tidy
lint   flake8                          runs flake8
lint   mypy                            runs mypy
lint   shellcheck                      runs shellcheck
TABLE
}

# ---- Probes ----

runs() {
    command -v "$1"
}

header() {
    [ -e "/usr/include/$1" ] || echo "#include <$1>" | ${CC:-cc} -E -
}

# library HEADER MODULE...: without pkg-config, the header is the best evidence there is.
library() {
    runs "${PKG_CONFIG:-pkg-config}" || { header "$1"; return; }
    shift
    for module; do
        "${PKG_CONFIG:-pkg-config}" --exists "$module" && return
    done
    return 1
}

python() {
    /usr/bin/python3 -c "import $1"
}

runs_element() {
    gst-inspect-1.0 --exists "$1"
}

python_headers() {
    "${PYTHON:-/usr/bin/python3}" -c 'import sysconfig; open(sysconfig.get_path("include") + "/Python.h")'
}

libfuzzer() {
    ls "$(clang -print-resource-dir)"/lib/*/libclang_rt.fuzzer*.a
}

wheel_file() {
    ls /usr/share/python-wheels/"$1"-*.whl
}

installed() {
    for name in $(echo "$1" | tr '|' ' '); do
        dpkg-query -W -f '${Status}\n' "$name" | grep -q 'ok installed' && return
    done
    return 1
}

# ---- What is missing ----

rows_for() {
    table | grep "^$1 " || echo "- $1 installed $1"
}

missing() {
    for wanted; do
        rows_for "$wanted"
    done | while read -r _ package probe; do
        $probe </dev/null >/dev/null 2>&1 || echo "$package"
    done | awk '!seen[$0]++'
}

# Picks among "a|b". Where apt knows neither, the last is the name that most releases have.
choose() {
    for name in $(echo "$1" | tr '|' ' '); do
        [ "$name" = "$1" ] && break
        LC_ALL=C apt-cache policy "$name" 2>/dev/null | grep -q 'Candidate: [0-9]' && break
    done
    echo "$name"
}

names() {
    for choices in $lacking; do
        choose "$choices"
    done | paste -sd ' '
}

give_up() {
    echo "Missing packages, by their Debian and Ubuntu names: $(names)" >&2
    echo "$1" >&2
    exit 1
}

# ---- Installing ----

apt_get() {
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=120 "$@"
}

apt_install() {
    # shellcheck disable=SC2046 # one argument for each name
    apt_get install -y --no-install-recommends $(names)
}

find_apt() {
    runs apt-get >/dev/null || give_up "There is no apt-get here: install their equivalents."
    sudo=
    if [ "$(id -u)" != 0 ]; then
        runs sudo >/dev/null || give_up "There is no sudo here. As root: apt-get install $(names)"
        sudo=sudo
    fi
}

install_lacking() {
    find_apt
    echo "Installing missing packages with ${sudo:+sudo }apt-get: $(names)"
    apt_install 2>/dev/null && return
    echo "The package lists may be absent or out of date: running apt-get update."
    # One broken source fails the update, though the others may have all that is needed.
    apt_get update || true
    apt_install || give_up "apt-get could not install them."
}

unpack() {
    lacking=$2
    find_apt
    mkdir -p "$1"
    cd "$1"
    echo "Unpacking $(names) into $1"
    apt-get -q download "$(names)" 2>/dev/null || { apt_get update || true; apt-get -q download "$(names)"; }
    dpkg-deb -x ./*.deb .
    rm ./*.deb
}

case ${1-} in
unpack) unpack "$2" "$3"; exit ;;
check | install) action=$1 && shift ;;
*) echo "usage: $0 check|install GROUP-OR-PACKAGE..." >&2 && exit 2 ;;
esac

lacking=$(missing "$@")
[ -n "$lacking" ] || exit 0
[ "$action" = install ] || give_up "To install them: sudo apt-get install $(names)"
install_lacking
lacking=$(missing "$@")
[ -z "$lacking" ] || give_up "They were installed, but cannot be used: check PATH, CC and PKG_CONFIG."

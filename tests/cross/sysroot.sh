#!/bin/sh
# usage: tests/cross/sysroot.sh FOLDER ARCHITECTURE
#
# Unpacks that architecture's builds of poold's libraries, and their dependencies, into FOLDER/root.
# apt reads the machine's sources but keeps its state in FOLDER, so this needs no root, and
# the machine learns of no new architecture.
set -eu

mkdir -p "$1/lists/partial" "$1/cache/archives/partial"
folder=$(realpath "$1")
architecture=$2
: >"$folder/status"
# Read after the machine's own files, whose hooks would act on the machine's cache.
cat >"$folder/apt.conf" <<END
#clear APT::Architectures;
#clear APT::Update;
#clear DPkg::Post-Invoke;
APT::Architectures { "$2"; };
Acquire::Languages "none";
Dir::State "$folder";
Dir::State::lists "$folder/lists";
Dir::State::status "$folder/status";
Dir::Cache "$folder/cache";
END

private() {
    program=$1
    shift
    LC_ALL=C "$program" -c "$folder/apt.conf" -o APT::Architecture="$architecture" "$@"
}

private apt-get -qq update
# Of each library in the table of packages, "a|b" or "a", the first name that apt knows.
libraries=$(awk '$3 == "library" { gsub(/\|/, " ", $2); print $2 }' systemd/debian/dependencies.sh |
    while read -r choices; do
        for name in $choices; do
            private apt-cache policy "$name" | grep -q 'Candidate: [0-9]' && break
        done
        echo "$name"
    done)
# shellcheck disable=SC2086 # one argument for each name
private apt-get -qq install --download-only --no-install-recommends \
    libc6-dev libpython3-dev $libraries

rm -rf "$folder/root"
mkdir -p "$folder/root/usr/lib"
ln -s usr/lib "$folder/root/lib"
for package in "$folder"/cache/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$folder/root"
done
# An absolute link would lead out of the sysroot.
find "$folder/root" -type l -lname '/*' | while read -r link; do
    ln -sfn "$folder/root$(readlink "$link")" "$link"
done

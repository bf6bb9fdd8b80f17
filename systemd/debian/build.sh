#!/bin/bash
# usage: build.sh FOLDER VERSION MAINTAINER
#
# Makes the packages in FOLDER from FOLDER/work/poold, a staged install. What the packages of the
# library and the GStreamer plugin do not take from there stays in poold.
set -euo pipefail
shopt -s nullglob
umask 022

templates=$(dirname "$(realpath "$0")")
version=$2 maintainer=$3
architecture=$(dpkg --print-architecture)
cd "$1/work"

# move PACKAGE PATH...
move() {
    local path target
    for path in "${@:2}"; do
        target=$1/$(dirname "${path#poold/}")
        mkdir -p "$target"
        mv "$path" "$target"
    done
}

compress_manuals() {
    local page
    for page in poold/usr/share/man/man3/poold_*.3; do
        ln -s libpoolclient.3.gz "$page.gz"
    done
    rm poold/usr/share/man/man3/poold_*.3
    gzip -9n poold/usr/share/man/man?/*.[1-8]
}

split() {
    move libpoolclient1 poold/usr/lib/*/libpoolclient.so.1
    move libpoolclient-dev poold/usr/{include,share/man/man3} \
        poold/usr/lib/*/{libpoolclient.*,pkgconfig*,cmake*}
    move gstreamer1.0-poold poold/usr/lib/*/gstreamer-1.0/*.so
    find poold -type d -empty -delete
    mkdir {poold,libpoolclient1,libpoolclient-dev}/DEBIAN
    strip --strip-unneeded poold/usr/bin/* libpoolclient1/usr/lib/*/*
    strip --strip-debug libpoolclient-dev/usr/lib/*/*.a
}

# The packages that these files' libraries come from. poold's own are named in the templates.
needs_of() {
    mkdir -p debian
    : >debian/control
    echo 'libpoolclient 1' >debian/shlibs.local
    dpkg-shlibdeps -O -l"$(realpath libpoolclient1/usr/lib/*)" "$@" | sed -n 's/^shlibs:Depends=//p'
}

# The timer is left for those who have a node_exporter.
enabled_units() {
    (cd poold/usr/lib/systemd/system && grep -lx '\[Install\]' -- *.socket *.service | xargs)
}

# fill TEMPLATE [NEEDS]
fill() {
    local text
    text=$(<"$templates/$1")
    text=${text//@VERSION@/$version}
    text=${text//@NEEDS@/${2-}}
    text=${text//@UNITS@/$(enabled_units)}
    echo "$text"
}

# pack PACKAGE [NEEDS]
pack() {
    {
        echo "Package: $1"
        echo "Version: $version"
        echo "Architecture: $architecture"
        echo "Maintainer: $maintainer"
        echo "Installed-Size: $(du -sk --apparent-size "$1" | cut -f 1)"
        echo "Priority: optional"
        fill "$1.control" "${2-}"
    } >"$1/DEBIAN/control"
    (cd "$1" && find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum >DEBIAN/md5sums)
    dpkg-deb --root-owner-group -Zgzip --build "$1" "../$1_${version}_$architecture.deb"
}

compress_manuals
split

echo "libpoolclient 1 libpoolclient1 (>= $version)" >libpoolclient1/DEBIAN/shlibs
echo "activate-noawait ldconfig" >libpoolclient1/DEBIAN/triggers
(cd poold && find etc -type f -printf '/%p\n' >DEBIAN/conffiles)
for script in postinst prerm postrm; do
    fill "$script.sh" >"poold/DEBIAN/$script"
    chmod 755 "poold/DEBIAN/$script"
done

library_needs=$(needs_of libpoolclient1/usr/lib/*/*)
program_needs=$(needs_of poold/usr/bin/*)
pack libpoolclient1 "$library_needs"
pack libpoolclient-dev
pack poold "$program_needs"
for plugin in gstreamer1.0-poold/usr/lib/*/*/*.so; do
    mkdir gstreamer1.0-poold/DEBIAN
    strip --strip-unneeded "$plugin"
    plugin_needs=$(needs_of "$plugin")
    pack gstreamer1.0-poold "$plugin_needs"
done
cd .. && rm -r work

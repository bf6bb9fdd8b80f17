#!/bin/bash
# Installs $POOLD_BUILD into temporary folders, and uses the result from outside the checkout.
# shellcheck disable=SC2046,SC2086 # compilers and their flags are lists of words
# shellcheck source=tests/support/cases.sh
. tests/support/cases.sh

repo=$PWD
build=$(realpath "${POOLD_BUILD:-build}")
: "${CC:=cc}" "${CXX:=c++}"
strict="-pedantic-errors -Wall -Wextra -Wshadow -Wconversion -Wcast-qual -Wundef -Werror"
unset LD_LIBRARY_PATH DESTDIR PREFIX

# -o: other tests are running what is in the build folder, so nothing there may be remade.
run_make() {
    make -s -C "$repo" -o products BUILD="$build" LDCONFIG=true "$@"
}

install_to_prefix() {
    prefix=$scratch/prefix
    run_make install PREFIX="$prefix"
    export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
    cp client/examples/{hello.c,scoped_slot.cpp,examples.conf} "$scratch"
    cd "$scratch" || exit
}

start_daemon() {
    export POOLD_SOCKET=$scratch/sock
    "$1/poold" --config "$repo/client/examples/examples.conf" &
    "$1/poolctl" ping --wait
}

assert_greets() {
    assert_equal "$("$@")" "hello from a slot of 65536 bytes"
}

files_under() {
    (cd "$1" && find . ! -type d | LC_ALL=C sort)
}

needed_by() {
    readelf -d "$1" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'
}

pkg_config_links_the_shared_library() {
    install_to_prefix
    start_daemon "$prefix/bin"
    $CC hello.c $(pkg-config --cflags --libs poolclient) -o hello
    assert_contains "$(needed_by hello)" libpoolclient.so.1
    LD_LIBRARY_PATH=$prefix/lib assert_greets ./hello
    assert_contains "$("$prefix/bin/poolctl" ping --json)" "\"$(pkg-config --modversion poolclient)\""
}

pkg_config_links_the_static_library() {
    install_to_prefix
    start_daemon "$prefix/bin"
    $CC -static hello.c $(pkg-config --static --cflags --libs poolclient) -o hello
    assert_equal "$(needed_by hello)" ""
    assert_greets ./hello
}

cmake_finds_a_moved_tree() {
    install_to_prefix
    mv "$prefix" moved
    start_daemon moved/bin
    cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.13)
project(user C CXX)
find_package(poolclient 999 QUIET)
if(poolclient_FOUND)
  message(FATAL_ERROR "a version from the future was found")
endif()
find_package(poolclient 0.1 REQUIRED)
find_package(poolclient REQUIRED)
add_executable(hello hello.c)
target_link_libraries(hello poolclient::poolclient)
add_executable(hello_static hello.c)
target_link_libraries(hello_static poolclient::static)
add_executable(scoped_slot scoped_slot.cpp)
target_link_libraries(scoped_slot poolclient::poolclient)
END
    cmake -S . -B out -DCMAKE_PREFIX_PATH="$scratch/moved"
    cmake --build out
    assert_greets out/hello
    assert_greets out/hello_static
    assert_lacks "$(needed_by out/hello_static)" poolclient
    out/scoped_slot
}

headers_compile_strictly() {
    install_to_prefix
    local flags standard
    flags="$strict $(pkg-config --cflags poolclient) -fsyntax-only"
    $CC -std=c99 $flags hello.c
    $CXX -std=c++98 -Wno-variadic-macros $flags -include poolclient.h -x c++ /dev/null
    sed 's/puts(slot.data)/puts((char *)slot.data)/; s/f(slot.data/f((char *)slot.data/' hello.c >hello.cpp
    for standard in c++11 c++17 c++20; do
        $CXX -std=$standard $flags hello.cpp
        $CXX -std=$standard $flags -Wold-style-cast -fno-exceptions -fno-rtti scoped_slot.cpp
    done
}

inlining_is_quiet_and_can_be_refused() {
    install_to_prefix
    local flags
    flags="-std=c99 -O2 $strict $(pkg-config --cflags poolclient) -c hello.c"
    $CC $flags -o inlined.o
    $CC $flags -DPOOLD_NO_INLINE -o called.o
    assert_contains "$(nm inlined.o)" poold_lane_v1
    assert_lacks "$(nm called.o)" _v
}

cxx_site_cache_is_private_to_a_shared_object() {
    install_to_prefix
    $CXX -O0 -shared -fPIC scoped_slot.cpp $(pkg-config --cflags --libs poolclient) -o plugin.so
    assert_contains "$(nm -C plugin.so)" poold::here
    assert_lacks "$(nm -C -D plugin.so)" poold::here
}

shared_library_is_self_contained() {
    install_to_prefix
    local library=$prefix/lib/libpoolclient.so
    assert_equal "$(readlink "$library")" libpoolclient.so.1
    assert_contains "$(readelf -d "$library")" "soname: [libpoolclient.so.1]"
    assert_contains "$(readelf -d "$library")" NODELETE
    assert_equal "$(needed_by "$library" | sed -E '/^(libc\.so|libmsgpack-?c\.so|ld-linux)/d')" ""
}

# Every function that the header declares is exported, with a version, and nothing else is.
libraries_export_the_header() {
    install_to_prefix
    {
        cat "$prefix"/include/poolclient{,_array}.h | $CC -E -P -I"$prefix/include" - |
            grep -v typedef | grep -oE '\bpoold_\w+\('
        grep -oE '\bpoold_\w+_v[0-9]\b' -h "$prefix"/include/poolclient_inline*.h
    } | tr -d '(' | sort -u >declared
    grep -qx poold_acquire_at declared
    nm -D --defined-only "$prefix/lib/libpoolclient.so" | awk '$2 != "A" { print $3 }' >shared
    assert_equal "$(sed '/@@*POOL/d' shared)" ""
    sed 's/@.*//' shared | sort -u | diff declared -
    nm -g --defined-only "$prefix/lib/libpoolclient.a" | awk 'NF == 3 { print $3 }' | sort >static
    assert_equal "$(sed '/^poold_/d' static)" ""
    assert_equal "$(comm -23 declared static)" ""
}

staged_install_names_only_the_prefix() {
    local stage="$scratch/a stage" where=(PREFIX=/usr LIBDIR=/usr/lib/arch)
    (umask 077 && run_make install DESTDIR="$stage" "${where[@]}")
    assert_equal "$(find "$stage" ! -type l ! -perm -444)" ""
    assert_equal "$(grep -rIlE "$scratch|@[A-Z_]+@" "$stage" || true)" ""
    grep -qx 'ExecStart=/usr/bin/poold --config /etc/poold/poold.conf' \
        "$stage/usr/lib/systemd/system/poold.service"
    "$stage/usr/bin/poold" --check-config --config "$stage/etc/poold/poold.conf"
    assert_contains "$(ldd "$stage/usr/bin/poolctl")" "$stage/usr/bin/../lib/arch/libpoolclient.so.1"
    assert_lacks "$(readelf -d "$stage/usr/bin/poolctl")" "$build"
    local file
    for file in share/man/{man1/poolctl.1,man3/{libpoolclient,poold_acquire}.3,man5/poold.conf.5} \
        share/{man/man8/poold.8,bash-completion/completions/poold} \
        share/doc/poold/{alerts.yml,guides/runbook.md} \
        lib/systemd/system/poold-metrics.{service,timer} \
        lib/{systemd/{system,user}/poold{.service,.socket,-pause.service},sysusers.d/poold.conf}; do
        [[ -s $stage/usr/$file ]] || fail "$file is not installed"
    done

    run_make uninstall DESTDIR="$stage" "${where[@]}"
    assert_equal "$(files_under "$stage")" ""
}

gstreamer_plugin_goes_where_gstreamer_looks() {
    [[ -e $build/gstreamer/libgstpoold.so ]] || skip "needs GStreamer's headers"
    local plugin
    plugin=$(pkg-config --variable=pluginsdir gstreamer-1.0)/libgstpoold.so
    run_make install DESTDIR="$scratch/stage"
    assert_equal "$(ldd "$scratch/stage$plugin" | awk '/libpoolclient/ { print $3 }' | xargs realpath)" \
        "$(realpath "$scratch/stage/usr/local/lib/libpoolclient.so.1")"
    run_make install-gstreamer PREFIX="$scratch/prefix"
    assert_equal "$(files_under "$scratch/prefix")" ./lib/gstreamer-1.0/libgstpoold.so
}

edited_config_is_kept() {
    install_to_prefix
    local config=$prefix/etc/poold/poold.conf
    echo "# an older release's" | tee "$config" >"$prefix/share/doc/poold/poold.conf.example"
    run_make install PREFIX="$prefix"
    cmp "$config" "$repo/systemd/poold.conf"

    echo "# mine" >"$config"
    assert_contains "$(run_make install PREFIX="$prefix")" "Keeping your $config"
    run_make uninstall PREFIX="$prefix"
    assert_equal "$(files_under "$prefix")" ./etc/poold/poold.conf
    assert_equal "$(cat "$config")" "# mine"
}

run_cases \
    pkg_config_links_the_shared_library \
    pkg_config_links_the_static_library \
    cmake_finds_a_moved_tree \
    headers_compile_strictly \
    inlining_is_quiet_and_can_be_refused \
    cxx_site_cache_is_private_to_a_shared_object \
    shared_library_is_self_contained \
    libraries_export_the_header \
    staged_install_names_only_the_prefix \
    gstreamer_plugin_goes_where_gstreamer_looks \
    edited_config_is_kept

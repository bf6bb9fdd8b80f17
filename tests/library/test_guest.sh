#!/bin/bash
# Tests the ordinary library in a plugin that is unloaded, and in programs that have ThreadSanitizer.
. tests/support/cases.sh

build=$(realpath "${POOLD_BUILD:-build}")
shared=(-L"$build" -lpoolclient "-Wl,-rpath,$build")
# Older runtimes cannot start under the address randomization of newer kernels.
fixed_addresses=(setarch -R)
"${fixed_addresses[@]}" true 2>/dev/null || fixed_addresses=()

compile() {
    ${CC:-cc} -O1 -g -pthread -Iclient/include "$@"
}

a_plugin_with_the_static_library_can_be_unloaded() {
    read -ra msgpack < <(pkg-config --libs msgpack-c 2>/dev/null || pkg-config --libs msgpack)
    compile -fPIC -shared tests/library/guest/tour.c "$build/libpoolclient.a" "${msgpack[@]}" \
        -o "$scratch/plugin.so"
    compile tests/library/guest/host.c -ldl -o "$scratch/host"
    "$build/poolctl" run -- "$scratch/host" "$scratch/plugin.so" visit 100
}

a_correct_program_is_clean_under_tsan() {
    compile -fsanitize=thread -DTOUR_MAIN tests/library/guest/tour.c "${shared[@]}" -o "$scratch/tour"
    "$build/poolctl" run -- "${fixed_addresses[@]}" "$scratch/tour"
}

tsan_still_finds_a_write_after_a_send() {
    compile -fsanitize=thread tests/library/guest/late_write.c "${shared[@]}" -o "$scratch/late"
    output=$("$build/poolctl" run -- "${fixed_addresses[@]}" "$scratch/late" 2>&1) && fail "$output"
    assert_contains "$output" "ThreadSanitizer: data race"
    assert_contains "$output" "late_write.c"
}

run_cases a_plugin_with_the_static_library_can_be_unloaded a_correct_program_is_clean_under_tsan \
    tsan_still_finds_a_write_after_a_send

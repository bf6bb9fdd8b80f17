#!/bin/bash
# The test runner must miss no failure, and only `install` may install packages.
# shellcheck disable=SC2016 # the scripts written here expand their own variables
# shellcheck source=tests/support/cases.sh
. tests/support/cases.sh

script() {
    mkdir -p "$(dirname "$scratch/$1")"
    printf '#!/bin/sh\n%s\n' "$2" >"$scratch/$1"
    chmod +x "$scratch/$1"
}

# Writes a test program with one good case, which then does something else.
suite() {
    script "tests/$1" "echo '[ RUN      ] good'; echo '[       OK ] good'; $2"
}

assert_run_fails() {
    local output
    output=$(tests/run "$scratch"/tests/* 2>&1) && fail "it passed: $output"
    assert_contains "$output" "$1"
    assert_equal "$(tail -1 <<<"$output")" "$2"
}

runner_counts_cases() {
    suite one ''
    suite two 'printf "[  FAILED  ] %s\n" bad "1 test(s), listed below:" bad; exit 1'
    suite three 'kill -KILL $$'
    script tests/four 'exit 0'
    assert_run_fails "tests/two: bad" "3 passed, 3 failed"
    assert_equal "$(tests/run "$scratch/tests/one" | tail -1)" "1 passed, 0 failed"
}

runner_ends_a_hung_test() {
    suite hung 'sleep 1000'
    TEST_TIMEOUT=0.5 assert_run_fails "no end after" "1 passed, 1 failed"
}

runner_sees_findings_in_any_process() {
    cat >"$scratch/faulty.c" <<'END'
#include <limits.h>
#include <stdlib.h>
int main(int argc, char **argv)
{
    char *volatile byte = malloc(1);
    return argv[1] ? byte[1] : argc + INT_MAX;
}
END
    ${CC:-cc} -fsanitize=address,undefined -fno-sanitize-recover=all "$scratch/faulty.c" \
        -o "$scratch/faulty"
    suite address "$scratch/faulty heap 2>/dev/null; true"
    suite undefined "$scratch/faulty 2>/dev/null; true"
    assert_run_fails heap-buffer-overflow "2 passed, 2 failed"
}

# Mocks a machine without msgpack, whose user is not root, and whose apt has no package lists yet.
mock_machine() {
    export PATH=$scratch/bin:$PATH PKG_CONFIG=pkg-config MOCK=$scratch
    script bin/id 'echo 1000'
    script bin/sudo 'echo sudo >>"$MOCK/calls"; exec "$@"'
    script bin/pkg-config 'case $* in *msgpack*) [ -e "$MOCK/installed" ] ;; esac'
    script bin/apt-cache "[ -e \"\$MOCK/lists\" ] && [ \$2 = $1 ] && echo '  Candidate: 1.0'"
    script bin/apt-get 'echo "apt-get $*" >>"$MOCK/calls"
        case $* in *update) touch "$MOCK/lists" ;; *) [ -e "$MOCK/lists" ] && touch "$MOCK/installed" ;; esac'
}

make_names_what_is_missing() {
    mock_machine libmsgpack-dev
    local target output
    for target in all check; do
        output=$(make BUILD="$scratch/build" $target 2>&1) && fail "make $target went ahead"
        assert_contains "$output" "apt-get install libmsgpack-dev"
    done
    [[ ! -e $scratch/calls && ! -e $scratch/build ]]
}

install_updates_and_picks_the_name() {
    mock_machine libmsgpack-c-dev
    assert_contains "$(systemd/debian/dependencies.sh install build)" "Installing missing packages with sudo apt-get"
    assert_contains "$(tail -1 "$scratch/calls")" "--no-install-recommends libmsgpack-c-dev"
    assert_equal "$(grep -c '^sudo' "$scratch/calls")" "$(grep -c '^apt-get' "$scratch/calls")"

    rm "$scratch/calls"
    assert_equal "$(systemd/debian/dependencies.sh install build)" ""
    [[ ! -e $scratch/calls ]]
}

# layers_say FILE HEADER: what the check of the layers says once FILE includes HEADER.
layers_say() {
    local check=$PWD/.ci/layers.py
    rm -rf "$scratch/tree" && mkdir -p "$scratch/tree/client"
    cp -r proto daemon "$scratch/tree" && cp -r client/{include,src,ctl} "$scratch/tree/client"
    echo "#include \"$2\"" >>"$scratch/tree/$1"
    (cd "$scratch/tree" && "$check" 2>&1 && echo passed)
}

lint_refuses_cycles_and_includes_that_point_up() {
    assert_equal "$(layers_say daemon/engine/reaper.c daemon/base/log.h)" passed
    assert_contains "$(layers_say daemon/model/user.c daemon/net/outbox.h)" \
        "daemon/model/user uses daemon/net/outbox, which is not below it"
    assert_contains "$(layers_say client/ctl/main.c client/src/base/thread.h)" "not below it"
    assert_contains "$(layers_say proto/ledger/markers.c proto/ledger/release.h)" "a cycle: "
}

run_cases \
    lint_refuses_cycles_and_includes_that_point_up \
    runner_counts_cases \
    runner_ends_a_hung_test \
    runner_sees_findings_in_any_process \
    make_names_what_is_missing \
    install_updates_and_picks_the_name

# shellcheck shell=bash
# The shell suites source this. It runs functions as cases, and reports them in cmocka's format.

fail() {
    echo "$*" >&2
    exit 1
}

# Ends a case that cannot run on this machine, and says why.
skip() {
    echo "[  SKIPPED ] $name: $*"
    exit 77
}

assert_equal() {
    [[ $1 == "$2" ]] || fail "got \"$1\", expected \"$2\""
}

assert_contains() {
    [[ $1 == *"$2"* ]] || fail "\"$2\" is not in: $1"
}

assert_lacks() {
    [[ $1 != *"$2"* ]] || fail "\"$2\" should not be in: $1"
}

end_case() {
    local pid
    for pid in $(jobs -p); do
        kill "$pid"
    done
    wait
    rm -rf "$scratch"
}

# Each case has a subshell, which the first failed command ends, and an empty folder, $scratch.
run_cases() {
    local name status failed=0
    for name; do
        echo "[ RUN      ] $name"
        scratch=$(mktemp -d) || return
        (
            trap end_case EXIT
            trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
            set -eEu -o pipefail
            "$name"
        )
        status=$? # Testing the subshell itself would switch its -e off.
        if ((status == 0)); then
            echo "[       OK ] $name"
        elif ((status != 77)); then
            echo "[  FAILED  ] $name"
            failed=1
        fi
    done
    return $failed
}

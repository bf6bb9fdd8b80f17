#!/bin/sh
# usage: demo.sh BUILD
#
# `make demo`: starts a private daemon, runs examples against it, and shows what poolctl sees.
set -eu

build=$(realpath "${1:?usage: demo.sh BUILD}")
here=$(dirname "$0")
PATH=$build:$build/examples:$PATH
folder=$(mktemp -d /tmp/poold-demo.XXXXXX)
export POOLD_SOCKET="$folder/poold.sock"
unset POOLD_CLIENT_NAME POOLD_ON_MISUSE
daemon=
holder=

clean_up() {
    status=$?
    for pid in $holder $daemon; do
        kill "$pid" 2>/dev/null || true
    done
    wait
    if [ $status != 0 ]; then
        echo "The demo did not finish. The daemon's log:" >&2
        cat "$folder/log" >&2
    fi
    rm -rf "$folder"
}

say() {
    printf '\n# %s\n' "$*"
}

run() {
    echo "\$ $*"
    "$@"
}

# poolctl may exit 1 when it has findings, which is what the demo is after.
show() {
    run "$@" || [ $? = 1 ]
}

await() {
    for _ in $(seq 200); do
        "$@" && return
        sleep 0.05
    done
    echo "demo: gave up waiting for: $*" >&2
    return 1
}

holder_is_ready() {
    [ -s "$folder/holder" ]
}

leak_is_recorded() {
    poolctl leaks --json | grep -q killed_holding.c
}

trap clean_up EXIT
trap 'exit 130' INT TERM HUP PIPE

say "Start a private daemon."
echo "\$ poold --config $here/examples.conf &"
poold --config "$here/examples.conf" 2>"$folder/log" &
daemon=$!
run poolctl ping --wait

say "A correct program takes a slot and gives it back."
run hello

say "Another takes three slots and keeps them."
echo "\$ killed_holding wait &"
killed_holding wait >"$folder/holder" &
holder=$!
await holder_is_ready
run poolctl stats
run poolctl clients

say "Kill it. Its slots come back, and the report names the line that took them."
run kill -KILL $holder
wait $holder 2>/dev/null || true
holder=
await leak_is_recorded
show poolctl leaks

say "A third releases a slot twice. The second release is refused, and harms nobody."
run double_release
show poolctl audit --event double_release

say "Every slot is idle again, and the ledgers are sound."
run poolctl stats
run poolctl check

say "Done. $here has a program for each kind of fault, and docs/auditing.md explains them."

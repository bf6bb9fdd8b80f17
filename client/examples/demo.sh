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
unset NOTIFY_SOCKET
unset POOLD_CLIENT_NAME POOLD_ON_MISUSE
daemon=
holder=
stages=

clean_up() {
    status=$?
    for pid in $holder $stages $daemon; do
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

has_spoken() {
    [ -s "$folder/$1" ]
}

leak_is_recorded() {
    poolctl leaks --json | grep -q "$1"
}

start_stage() {
    echo "\$ pipeline $* &"
    pipeline "$@" >"$folder/$1" &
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
await has_spoken holder
run poolctl stats
run poolctl clients

say "Kill it. Its slots come back, and the report names the line that took them."
run kill -KILL $holder
wait $holder 2>/dev/null || true
holder=
await leak_is_recorded killed_holding.c
show poolctl leaks

say "A third releases a slot twice. The second release is refused, and harms nobody."
run double_release
show poolctl audit --event double_release

say "A pipeline hands 1080p frames through four processes, with no copy. Its filter will hang."
for reader in recorder detector; do
    start_stage $reader
    stages="$stages $!"
    await has_spoken $reader
done
start_stage filter 20
holder=$!
start_stage producer 60
stages="$stages $!"
await has_spoken filter
cat "$folder/filter"
run poolctl channels

say "Kill the filter. The report follows the frame that it held from process to process."
run kill -KILL $holder
wait $holder 2>/dev/null || true
holder=
await leak_is_recorded pipeline.c
show poolctl leaks video

say "Start another. The recorder misses only that frame, and the slow detector skips to the latest."
run pipeline filter
for pid in $stages; do
    wait "$pid"
done
stages=
cat "$folder/producer" "$folder/recorder" "$folder/detector" | grep -v ready
run poolctl channels

say "Every slot is idle again, and the ledgers are sound."
run poolctl stats
run poolctl check

say "Done. $here has a program for each kind of fault, and docs/guides/auditing.md explains them."

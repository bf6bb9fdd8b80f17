#!/bin/bash
# usage: tests/model/verify.sh [PATTERN]
#
# Has Spin search the whole state space for each row of tests/model/checks, or for those that match
# the extended regular expression. Reports in cmocka's format, and shows the steps to any failure.
set -u

models=$(realpath "$(dirname "$0")")
work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT
cd "$work" || exit

# search OPTIMIZATION DEFINE... MODEL. -E allows end states in which a waiter sleeps for ever.
search() {
    rm -f ./*
    cp "$models"/*.pml .
    spin -a "${@:2}" &&
        ${CC:-cc} "$1" -w -DSAFETY -DNOFAIR -DCOLLAPSE -DMEMLIM=2048 pan.c -o pan &&
        ./pan -E -n -m10000 -w22
}

# outcome LOG: prints the property that was broken, or in how many states all of them held. Fails
# if the search ended in any other way.
outcome() {
    if grep -q 'assertion violated' "$1"; then
        sed -n 's/.*assertion violated (*\([a-z_]*\).*/breaks \1/p' "$1"
    else
        grep -q 'errors: 0$' "$1" && ! grep -Eq 'not completed|too small|out of memory' "$1" &&
            awk '/states, stored/ { print "holds in " $1 " states" }' "$1"
    fi
}

# verify WHEN MODEL SCENARIO [BUG PROPERTY]
verify() {
    local name="$2 $3${4:+ with $4}" wanted=${5:+breaks $5} optimization=-O0 log result
    local arguments=("-D$3" ${4:+"-D$4"} "$2.pml")
    [[ $1 == quick || -n $4 ]] || optimization=-O1 # a short search is over sooner than that compile
    echo "[ RUN      ] $name"
    log=$(search $optimization "${arguments[@]}" 2>&1)
    echo "$log" >log
    if result=$(outcome log) && [[ $result == "${wanted:-holds}"* ]]; then
        echo "[       OK ] $name: $result"
        return
    fi
    [[ ! -e $2.pml.trail ]] || spin -t -p -g "${arguments[@]}"
    cat log
    echo "[  FAILED  ] $name: ${result:-no result}, but should have read \"${wanted:-holds}\""
    return 1
}

rows=$(grep '^[a-z]' "$models/checks" | grep -E -- "${1-}") || {
    echo "No row of $models/checks matches \"${1-}\"." >&2
    exit 2
}
status=0
while read -r when model scenario bug property; do
    verify "$when" "$model" "$scenario" "$bug" "$property" </dev/null || status=1
done <<<"$rows"
exit $status

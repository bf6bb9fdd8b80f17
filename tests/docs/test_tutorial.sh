#!/bin/bash
# Follows docs/guides/tutorial.md from top to bottom, in a temporary home folder.
#
# A block after "Save this as `NAME`:" is written to that file, and an `sh` block is run. In a
# `console` block, each "$ " line is run, and must print the lines below it.
# shellcheck source=tests/support/cases.sh
. tests/support/cases.sh

build=$(realpath "${POOLD_BUILD:-build}")

# -o: other tests are running what is in the build folder, so nothing there may be remade.
make() {
    command make -s -o products BUILD="$build" LDCONFIG=true "$@"
}

# Hides what differs from run to run: process and client ids, ages, and so the columns' widths.
comparable() {
    sed -E 's/\b(pid|id) [0-9]+/\1 N/g; s/\b[0-9.]+m?s\b/AGE/g; s/ +/ /g'
}

# expect COMMAND OUTPUT. The daemon reclaims a client's slots just after the client has ended, so a
# report of leaks is asked for until it is complete.
expect() {
    local wanted deadline=$((SECONDS + 20))
    wanted=$(comparable <<<"$2")
    while true; do
        eval "$1" >"$scratch/output" 2>&1 || fail "\"$1\" failed: $(<"$scratch/output")"
        [[ $(comparable <"$scratch/output") == "$wanted" ]] && break
        [[ $1 == "poolctl leaks"* && $SECONDS -lt $deadline ]] ||
            fail "\"$1\" printed:"$'\n'"$(<"$scratch/output")"$'\n'"and the page shows:"$'\n'"$2"
    done
    checked+=$2
}

run_console() {
    local rest=$'\n'$1 step
    while [[ $rest == $'\n$ '* ]]; do
        rest=${rest#$'\n$ '}
        step=${rest%%$'\n$ '*}
        rest=${rest:${#step}}
        expect "$(head -1 <<<"$step")" "$(tail -n +2 <<<"$step")"
    done
    assert_equal "$rest" ""
}

# run_block LANGUAGE FILE TEXT
run_block() {
    if [[ -n $2 ]]; then
        printf %s "$3" >"$2"
    elif [[ $1 == sh ]]; then
        eval "$3"
    elif [[ $1 == console ]]; then
        run_console "$3"
    else
        fail "the page has a \"$1\" block that is neither saved nor run"
    fi
}

the_tutorial_works_as_written() {
    local lines line language='' file='' text checked=''
    mapfile -t lines <docs/guides/tutorial.md
    export HOME=$scratch POOLD_SOCKET=$scratch/absent
    unset DESTDIR PREFIX
    for line in "${lines[@]}"; do
        if [[ -n $language && $line == '```' ]]; then
            run_block "$language" "$file" "$text"
            language='' file=''
        elif [[ -n $language ]]; then
            text+=$line$'\n'
        elif [[ $line == '```'* ]]; then
            language=${line#'```'} text=''
            [[ -n $language ]] || fail "the page has a block with no language"
        elif [[ $line =~ Save\ this\ as\ \`(.*)\`: ]]; then
            file=${BASH_REMATCH[1]}
        fi
    done
    wait
    disown -a # or the clean-up would try to kill the jobs that have ended
    assert_contains "$checked" "received at viewer.c:"
    assert_contains "$checked" "no leaks"
    [[ ! -e $HOME/poold-tutorial ]]
}

run_cases the_tutorial_works_as_written

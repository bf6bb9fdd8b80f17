#!/bin/bash
# The man pages and the bash completion must keep up with the programs.
# shellcheck source=tests/support/cases.sh
. tests/support/cases.sh

build=$(realpath "${POOLD_BUILD:-build}")
PATH=$build:$PATH

# assert_named TEXT WHERE LEAST NAME...: each name is there as a word. LEAST guards the list itself.
assert_named() {
    local text=$1 where=$2 least=$3 word missing=
    shift 3
    (($# >= least)) || fail "found only $# names to look for in $where: $*"
    for word; do
        [[ $text =~ (^|[^[:alnum:]_-])"$word"($|[^[:alnum:]_-]) ]] || missing+=" $word"
    done
    [[ -z $missing ]] || fail "$where lacks:$missing"
}

# described PAGE [HEADING]: the terms that have a description in a man page, or under one heading.
described() {
    sed -E 's/\\(f.|&)//g; s/\\-/-/g' "$build/man/$1" | awk -v heading="^[.]S[HS] \"?${2-}" '
        /^\.S[HS]/ { is_wanted = $0 ~ heading }
        /^\.(TP|PP|RS|RE|S[HS])/ { terms = "" }
        /^\.T[PQ]/ { getline; terms = terms $0 "\n" ; next }
        /^[^.]/ && is_wanted { printf "%s", terms; terms = "" }'
}

options_in() {
    grep -E '^ +-' | grep -oE '^ +(-., )?--[a-z-]+' | grep -oE -- '--[a-z-]+'
}

poolctl_page_has_every_command_and_option() {
    local page=poolctl.1 commands options command
    mapfile -t commands < <(poolctl --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\).*/\1/p')
    assert_named "$(sed -n '/^## Commands/,/^## /{/^|/p}' docs/reference/poolctl.md)" \
        "the table of commands" 25 "${commands[@]}"
    mapfile -t options < <(poolctl --help | options_in)
    assert_named "$(described $page OPTIONS)" $page 4 "${options[@]}"
    for command in "${commands[@]}"; do
        grep -qE "^\.SS \"?$command\"?$" "$build/man/$page" || fail "$page lacks $command"
        mapfile -t options < <(poolctl "$command" --help | options_in | sed '/^--socket$/,$d')
        assert_named "$(described $page "$command\"?$")" "$page, for $command," 0 "${options[@]}"
    done
}

poold_page_has_every_option() {
    local options
    mapfile -t options < <(poold --help | options_in)
    assert_named "$(described poold.8 OPTIONS)" poold.8 5 "${options[@]}"
}

config_page_has_every_key() {
    local page=poold.conf.5 sections keys
    sections=$("$build/tests/programs/config_keys")
    assert_equal "$(wc -l <<<"$sections")" "$(find daemon/config -name 'section_*.c' | wc -l)"
    while read -ra keys; do
        assert_named "$(described $page "[[]${keys[0]}[] ]")" "$page, under [${keys[0]}]," 3 "${keys[@]:1}"
    done <<<"$sections"
}

# The `_at` form of a call may share a comment with others. Anything else needs one of its own.
library_page_has_every_function_and_error() {
    local page=libpoolclient.3 header=client/include/poolclient.h functions errors commented
    functions=$(nm -D --defined-only "$build/libpoolclient.so" | grep -oE 'poold_\w+' |
        grep -v '_v[0-9]$') # the inline header's own
    errors=$(grep -oE 'POOLD_E_[A-Z_]+' $header | sort -u)
    commented=$(awk 'is_below_comment; { is_below_comment = /\*\/$/ }' $header \
        client/include/poolclient_array.h)
    # shellcheck disable=SC2046,SC2086 # one argument for each name
    {
        assert_named "$(described $page)" $page 100 $functions
        assert_named "$(described $page ERRORS)" $page 27 $errors
        assert_named "$commented" "a comment in $header" 100 $(grep -v '_at$' <<<"$functions") $errors
    }
}

# What a tab at the end of the line would offer.
offered() {
    local COMP_LINE=$1 COMP_POINT=${#1} COMPREPLY=()
    set +eu
    trap - ERR
    # shellcheck source=client/ctl/completion.sh
    . client/ctl/completion.sh
    "_${1%% *}" "${1%% *}" "${1##* }" ""
    echo "${COMPREPLY[*]}"
}

completion_knows_the_command_line() {
    export POOLD_SOCKET=$scratch/absent
    assert_equal "$(offered 'poolctl s')" "stats slots settings set shrink send"
    assert_equal "$(offered 'poolctl --socket s --json me')" metrics
    assert_equal "$(offered 'poolctl leaks --')" "--older-than --fail --clear --socket --json --help"
    assert_equal "$(offered 'poolctl audit --event d')" "double_release deep_channels"
    assert_equal "$(offered 'poolctl audit --event=lea')" leak
    assert_equal "$(offered 'poolctl why ' 2>&1)" ""
    assert_equal "$(offered 'poold --c')" "--config --check-config"
}

completion_asks_the_daemon() {
    printf '[pool %s]\nslot_size = 64\nslots = 1\n' frames fx tiles >"$scratch/conf"
    printf '[channel video]\n[channel /robot/map]\ntype = Grid\n' >>"$scratch/conf"
    printf '[template blank]\npool = fx\n' >>"$scratch/conf"
    export POOLD_SOCKET=$scratch/sock
    poold --config "$scratch/conf" &
    poolctl ping --wait
    assert_equal "$(offered 'poolctl why ')" "frames fx tiles"
    assert_equal "$(offered 'poolctl why frames ')" ""
    assert_equal "$(offered 'poolctl leaks --older-than 1s f')" "frames fx"
    assert_equal "$(offered 'poolctl audit --pool t')" tiles
    assert_equal "$(offered 'poolctl channels ')" "video /robot/map"
    assert_equal "$(offered 'poolctl watch /r')" /robot/map
    assert_equal "$(offered 'poolctl templates --remove ')" blank
    assert_equal "$(offered 'poolctl set fx slot')" "slots="
    assert_equal "$(offered 'poolctl create new slots=1 slot_')" "slot_size="
    assert_equal "$(offered 'poolctl set --daemon mem')" "memory_budget="
    assert_equal "$(POOLD_SOCKET=$scratch/absent offered "poolctl --socket $scratch/sock why t")" tiles
}

run_cases \
    poolctl_page_has_every_command_and_option \
    poold_page_has_every_option \
    config_page_has_every_key \
    library_page_has_every_function_and_error \
    completion_knows_the_command_line \
    completion_asks_the_daemon

#!/bin/bash
# The man pages and the bash completion must keep up with the programs.
# shellcheck source=tests/support/cases.sh
. tests/support/cases.sh

build=$(realpath "${POOLD_BUILD:-build}")
PATH=$build:$PATH

# assert_named TEXT WHERE LEAST NAME...: each name is there in bold. LEAST guards the list itself.
assert_named() {
    local text=$1 where=$2 least=$3 word missing=
    shift 3
    (($# >= least)) || fail "found only $# names to look for in $where: $*"
    for word; do
        [[ $text == *"*$word*"* ]] || missing+=" $word"
    done
    [[ -z $missing ]] || fail "$where lacks:$missing"
}

options_in() {
    grep -E '^ +-' | grep -oE '^ +(-., )?--[a-z-]+' | grep -oE -- '--[a-z-]+'
}

poolctl_page_has_every_command_and_option() {
    local page=docs/man/poolctl.1.scd commands options command globals
    mapfile -t commands < <(poolctl --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\).*/\1/p')
    ((${#commands[@]} >= 25))
    globals=$(poolctl --help | options_in)
    mapfile -t options <<<"$globals"
    assert_named "$(<$page)" $page 4 "${options[@]}"
    for command in "${commands[@]}"; do
        mapfile -t options < <(poolctl "$command" --help | options_in | sed '/^--socket$/,$d')
        assert_named "$(grep -E "^\*$command\*( |$)" $page)" "$page, for $command," 1 "$command" "${options[@]}"
    done
}

poold_page_has_every_option() {
    local page=docs/man/poold.8.scd options
    mapfile -t options < <(poold --help | options_in)
    assert_named "$(sed -n '/^# OPTIONS/,$p' $page)" $page 5 "${options[@]}"
}

config_page_has_every_key() {
    local page=docs/man/poold.conf.5.scd sections section keys entries
    sections=$("$build/tests/programs/config_keys")
    assert_equal "$(wc -l <<<"$sections")" "$(find daemon/config -name 'section_*.c' | wc -l)"
    while read -ra keys; do
        section=${keys[0]}
        entries=$(awk -v title="^# .${section}[] ]" '/^# / { on = $0 ~ title } on && / = /' $page)
        assert_named "$entries" "$page, under [$section]," 3 "${keys[@]:1}"
    done <<<"$sections"
}

library_page_has_every_function_and_error() {
    local page=docs/man/libpoolclient.3.scd names
    mapfile -t names < <(nm -D --defined-only "$build/libpoolclient.so" | grep -oE 'poold_\w+' |
        grep -v '_v1$') # the inline header's own
    assert_named "$(<$page)" $page 100 "${names[@]}"
    mapfile -t names < <(grep -oE 'POOLD_E_[A-Z_]+' client/include/poolclient.h | sort -u)
    assert_named "$(<$page)" $page 27 "${names[@]}"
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
    assert_equal "$(offered 'poolctl s')" "stats slots settings set shrink"
    assert_equal "$(offered 'poolctl --socket s --json me')" metrics
    assert_equal "$(offered 'poolctl leaks --')" "--older-than --fail --clear --socket --json --help"
    assert_equal "$(offered 'poolctl audit --event d')" "double_release deep_channels"
    assert_equal "$(offered 'poolctl audit --event=lea')" leak
    assert_equal "$(offered 'poolctl why ' 2>&1)" ""
    assert_equal "$(offered 'poold --c')" "--config --check-config"
}

completion_asks_the_daemon() {
    printf '[pool %s]\nslot_size = 64\nslots = 1\n' frames fx tiles >"$scratch/conf"
    printf '[channel video]\n[template blank]\npool = fx\n' >>"$scratch/conf"
    export POOLD_SOCKET=$scratch/sock
    poold --config "$scratch/conf" &
    poolctl ping --wait
    assert_equal "$(offered 'poolctl why ')" "frames fx tiles"
    assert_equal "$(offered 'poolctl why frames ')" ""
    assert_equal "$(offered 'poolctl leaks --older-than 1s f')" "frames fx"
    assert_equal "$(offered 'poolctl audit --pool t')" tiles
    assert_equal "$(offered 'poolctl channels ')" video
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

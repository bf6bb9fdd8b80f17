#!/bin/bash
# Runs each fuzz target on its seeds, and then on a fixed series of their mutations.
# shellcheck disable=SC2317 # the cases are called by name
. tests/support/cases.sh

# Addresses steer a few branches, and so the fuzzer. Some containers forbid fixing them.
steady=(setarch --addr-no-randomize)
"${steady[@]}" true 2>/dev/null || steady=()

# fuzz TARGET RUNS FUNCTION...: the run must reach each of the functions.
fuzz() {
    local function folder=${POOLD_BUILD:-build}/quick-fuzz
    FUZZ_CORPUS=$scratch/corpus "${steady[@]}" tests/fuzz/run.sh "$folder" "$1" -seed=1 \
        -runs="$2" -reload=0 -use_cmp=0 -print_coverage=1 >"$scratch/log" 2>&1 ||
        fail "$(grep -av 'COVERED_\|^#[0-9]' "$scratch/log")"
    for function in "${@:3}"; do
        grep -aq "^COVERED_FUNC: .* $function " "$scratch/log" || fail "$function was not reached"
    done
}

requests_reach_every_method() {
    local methods
    mapfile -t methods < <(sed -n 's/^ *X(\([a-z_]*\),.*/method_\1/p' daemon/methods/methods.h)
    ((${#methods[@]} > 40)) || fail "the table of methods was not found"
    fuzz requests 100 "${methods[@]}" refuse_frame history_replay take_over_finish call_fail \
        call_mark_taken drop_if_unwanted channel_become_broadcast channel_drop_counted
}

altered_replies() {
    fuzz replies 100 pool_open brokered_adopt arrival_brokered misuse_report_refusals \
        resume_reconnect message_read_brokered ask_for_envelopes take_over_through_daemon \
        take_over_directly reply_await
}

# Too slow for a seed.
a_receive_ends_though_the_daemon_never_agrees() {
    FUZZ_LOG=1 "${POOLD_BUILD:-build}/quick-fuzz/fuzz-replies" -timeout=60 \
        -artifact_prefix="$scratch/" tests/fuzz/slow/open-already >"$scratch/log" 2>&1
    assert_contains "$(cat "$scratch/log")" "keeps asking for a pool that is open"
}

config_files() {
    fuzz config 5000 pool_settings_finish verify_templates refuse_with
}

damaged_ledgers() {
    fuzz ledger 60 repair_ledgers reclaim flag_overdue problem channel_settle_slot apply_verdict \
        write_back deliver
}

run_cases requests_reach_every_method altered_replies config_files damaged_ledgers \
    a_receive_ends_though_the_daemon_never_agrees

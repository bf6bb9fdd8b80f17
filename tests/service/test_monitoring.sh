#!/bin/bash
# The metrics, the alert rules and the runbook must agree with each other and with Prometheus.
# shellcheck source=tests/support/cases.sh
. tests/support/cases.sh

PATH=$(realpath "${POOLD_BUILD:-build}"):$PATH

promtool_accepts_the_metrics() {
    command -v promtool || skip "needs promtool on PATH"
    printf '[pool %s]\nslot_size = 64\nslots = 1\n' frames cam-0.raw >"$scratch/conf"
    printf '[daemon]\nmemory_budget = 1G\n[channel video]\n[template blank]\npool = frames\n' >>"$scratch/conf"
    export POOLD_SOCKET=$scratch/sock
    poolctl metrics >"$scratch/down" && fail "there is no daemon yet"
    promtool check metrics <"$scratch/down"
    poold --config "$scratch/conf" &
    poolctl ping --wait
    poolctl put frames /dev/null
    poolctl metrics --output "$scratch/up"
    assert_contains "$(<"$scratch/up")" 'poold_pool_slots{pool="cam-0.raw"} 1'
    promtool check metrics <"$scratch/up"
}

alerts_fire_only_on_trouble() {
    command -v promtool || skip "needs promtool on PATH"
    promtool check rules docs/alerts.yml
    promtool test rules tests/service/alerts_test.yml
}

every_alert_has_its_section_in_the_runbook() {
    local alerts
    alerts=$(sed -n 's/.*- alert: //p' docs/alerts.yml)
    assert_contains "$alerts" PooldDown
    assert_equal "$(sed -n 's/^## //p' docs/guides/runbook.md)" "$alerts"
    assert_equal "$(sed -n 's|.*runbook: docs/guides/runbook.md#||p' docs/alerts.yml)" "${alerts,,}"
}

# From the source, since a daemon does not always give every figure.
metric_names() {
    grep -oE '"poold_[a-z_]+"' client/ctl/commands/metrics.c | tr -d '"'
    awk -F '"' '/^static const struct metric / { split($0, words, /[ _]/); family = words[5] "_" }
        /^};/ { family = "" }
        family && /^    \{"/ { print "poold_" (family == "daemon_" ? "" : family) $2 }' client/ctl/commands/metrics.c
}

the_manual_and_the_alerts_name_real_metrics() {
    local names
    names=$(metric_names | sort -u)
    assert_contains "$names" poold_pool_waiters
    assert_equal "$(grep '^|' docs/guides/monitoring.md | grep -oE 'poold_[a-z_]+' | sort -u)" "$names"
    assert_equal "$(grep -ohE 'poold_[a-z_]+' docs/alerts.yml | sort -u | comm -23 - <(echo "$names"))" ""
}

run_cases \
    promtool_accepts_the_metrics \
    alerts_fire_only_on_trouble \
    every_alert_has_its_section_in_the_runbook \
    the_manual_and_the_alerts_name_real_metrics

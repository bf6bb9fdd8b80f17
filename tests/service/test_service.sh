#!/bin/bash
# Tests the shipped units under a real systemd. The cases that need a client of their own are in
# tests/programs/service_survival.c.
# shellcheck source=tests/support/cases.sh
. tests/support/cases.sh

build=${POOLD_BUILD:-build}
CONFIG=/etc/poold/poold.conf
SOCKET=/run/poold/poold.sock

await() {
    local deadline=$((SECONDS + 30))
    until "$@"; do
        ((SECONDS < deadline)) || fail "never true: $*"
        sleep 0.02
    done
}

refused() {
    local output
    output=$("$@" 2>&1) && fail "should have failed: $*"
    echo "$output"
}

property() {
    systemctl show --value --property "$1" poold.service
}

property_is() {
    [[ $(property "$1") == "$2" ]]
}

# as USER COMMAND...
as() {
    setpriv --reuid "$1" --regid "$(id -g "$1")" --init-groups "${@:2}"
}

# Leaves only the socket running, and pool "frames" in the config, followed by these lines.
configure() {
    systemctl stop poold.socket poold.service
    printf '%s\n' '[pool frames]' 'slot_size = 4K' 'slots = 8' "$@" >$CONFIG
    systemctl start poold.socket
}

journal_has() {
    [[ -n $(journalctl --quiet "$@") ]]
}

the_units_verify_and_are_sandboxed() {
    local unit
    assert_equal "$(systemd-analyze verify --man=no --recursive-errors=no \
        /usr/lib/systemd/system/poold* 2>&1)" ""
    assert_equal "$(XDG_RUNTIME_DIR=$scratch systemd-analyze verify --user --man=no \
        --recursive-errors=no /usr/lib/systemd/user/poold* 2>&1)" ""
    for unit in poold poold-metrics; do
        systemd-analyze security --threshold=20 $unit.service | tail -n 1
    done
}

the_units_have_room_for_every_stored_descriptor() {
    assert_equal "$(sed -n 's/^FileDescriptorStoreMax=//p' systemd/{,user/}poold.service | uniq -d)" \
        "$(sed -n 's/^#define FD_STORE_MAX //p' daemon/store/fd_store.h)"
}

a_client_starts_it_with_the_shipped_config() {
    systemctl start poold.socket
    property_is ActiveState inactive
    assert_contains "$(poolctl stats)" size-16m
    await property_is ActiveState active
    assert_equal "$(stat -c %U "/proc/$(property MainPID)")" poold
    assert_equal "$(property StatusText)" "6 pools on $SOCKET"
}

the_sockets_folder_outlives_a_stop() {
    configure
    poolctl ping
    mkdir /run/mounted && mount --bind /run/poold /run/mounted
    systemctl stop poold.socket poold.service
    [[ ! -e $SOCKET ]]
    systemctl start poold.service
    as nobody poolctl --socket /run/mounted/poold.sock ping
}

a_deleted_socket_comes_back_with_its_unit_and_the_pools_stay() {
    configure
    local ticket
    ticket=$(echo hello | poolctl put frames)
    rm $SOCKET
    systemctl kill --signal HUP poold
    await journal_has -u poold --grep 'has been deleted; restart its socket unit'
    systemctl restart poold.socket
    assert_equal "$(poolctl get "$ticket")" hello
}

a_reload_reports_its_outcome() {
    configure
    systemctl start poold
    local pid
    pid=$(property MainPID)
    printf '[pool more]\nslot_size = 64\nslots = 1\n' >>$CONFIG
    systemctl reload poold
    poolctl stats more
    echo 'slotsize = 1' >>$CONFIG
    refused systemctl reload poold
    await journal_has -u poold --grep 'poold.conf:7: unknown key "slotsize"'
    poolctl stats more
    property_is MainPID "$pid"
}

# The client that woke it must not stay in the queue, and wake it for ever.
a_daemon_that_cannot_start_is_not_retried() {
    configure 'no_such_key = red'
    /usr/bin/python3 -c "import socket as s; c = s.socket(s.AF_UNIX); c.connect('$SOCKET'); c.recv(1)"
    await property_is ActiveState failed
    assert_equal "$(property ExecMainStatus) $(property NRestarts)" "1 0"
    assert_equal "$(systemctl show --value --property SubState poold.socket)" listening
    await journal_has --priority err --grep 'poold.conf:4: unknown key "no_such_key"'
    assert_equal "$(journalctl --quiet --grep 'unknown key "no_such_key"' | wc -l)" 1
    sed -i /no_such_key/d $CONFIG
    poolctl ping
}

other_users_get_what_the_lists_give() {
    configure 'writers = nobody' '[pool closed]' 'slot_size = 64' 'slots = 1'
    local ticket
    ticket=$(echo hello | as nobody poolctl put frames)
    assert_contains "$(refused as nobody poolctl put closed /dev/null)" 'may not write pool "closed"'
    assert_contains "$(refused as nobody poolctl reload)" "uid $(id -u nobody)"
    systemctl restart poold
    assert_equal "$(as nobody poolctl get "$ticket")" hello
}

holds_a_slot() {
    [[ $(poolctl --json clients) == *'"held": 1'* ]]
}

the_sandbox_shows_clients_and_memory() {
    configure 'writers = nobody' 'lock = yes'
    systemd-run --quiet --unit camera --uid nobody ctl_subject hold
    await holds_a_slot
    local clients pid
    clients=$(poolctl --json clients) pid=$(property MainPID)
    assert_contains "$clients" '"camera.service"'
    assert_contains "$clients" "\"uid\": $(id -u nobody)"
    assert_contains "$clients" "\"pid\": $(systemctl show --value --property MainPID camera)"
    systemctl stop camera
    grep -E '^VmLck:\s+[1-9]' "/proc/$pid/status"
    # The memory controller is seldom delegated this far, so read a file that is beside its limit.
    assert_equal "$(nsenter --target "$pid" --mount --setuid "$(id -u poold)" \
        cat "/sys/fs/cgroup$(property ControlGroup)/cgroup.procs")" "$pid"

    printf '[pool vast]\nslot_size = 1G\nslots = 1000\n' >>$CONFIG
    assert_contains "$(refused poolctl reload)" "but the machine has"
}

events_reach_the_journal_with_fields_and_the_audit_log() {
    configure 'writers = nobody' '[daemon]' 'audit_log = /var/log/poold/audit.jsonl'
    as nobody ctl_subject double_release
    await journal_has POOLD_EVENT=double_release
    local entry field
    entry=$(journalctl --output export POOLD_EVENT=double_release)
    for field in PRIORITY=4 SYSLOG_IDENTIFIER=poold _SYSTEMD_UNIT=poold.service POOLD_POOL=frames \
        POOLD_CLIENT=subject "POOLD_CLIENT_UID=$(id -u nobody)" 'POOLD_CLIENT_PID=[0-9]+' \
        'POOLD_SEQ=[0-9]+' POOLD_COUNT=1 'POOLD_SITE=.*ctl_subject.c:[0-9]+' 'MESSAGE=double_release .*'; do
        grep -Ex "$field" <<<"$entry" || fail "no $field in: $entry"
    done
    await grep double_release /var/log/poold/audit.jsonl
}

the_timer_writes_metrics() {
    configure
    systemctl start poold-metrics.timer
    await test -e /var/lib/poold-metrics/poold.prom
    systemctl stop poold-metrics.timer
    as nobody grep -x 'poold_pool_slots{pool="frames"} 8' /var/lib/poold-metrics/poold.prom
}

the_user_units_keep_a_users_pools() {
    systemctl stop poold.socket poold.service
    local own=(XDG_RUNTIME_DIR=/run/mine XDG_CONFIG_HOME=/run/mine/config) ticket pid
    systemd-run --quiet --unit mine --uid nobody --service-type notify --property Delegate=yes \
        --property LimitNOFILE=1024:4096 --property KillSignal=KILL --property RuntimeDirectory=mine \
        "${own[@]/#/--setenv=}" /lib/systemd/systemd --user
    export "${own[@]}"
    as nobody systemctl --user start poold.socket
    ticket=$(echo hello | as nobody poolctl put size-1k)
    pid=$(as nobody systemctl --user show --value --property MainPID poold)
    ((pid > 0)) && kill -KILL "$pid"
    await test ! -e "/proc/$pid"
    as nobody systemctl --user restart poold

    # The manager reads what a killed daemon has sent before it acts on the kill.
    pid=$(as nobody systemctl --user show --value --property MainPID poold)
    systemctl kill --kill-whom main --signal STOP mine
    as nobody poolctl create unread slot_size=64 slots=1
    ((pid > 0)) && kill -KILL "$pid"
    await grep -q '^State:.Z' "/proc/$pid/status"
    systemctl kill --kill-whom main --signal CONT mine
    as nobody poolctl stats unread

    as nobody mkdir -p /run/mine/config/poold
    # These have more descriptors than the default limit of 1,024.
    printf '[pool own%d]\nslot_size = 64\nslots = 1\n' {1..520} >/run/mine/config/poold/poold.conf
    as nobody systemctl --user reload poold
    as nobody systemctl --user restart poold
    as nobody poolctl stats own520
    assert_equal "$(as nobody poolctl get "$ticket")" hello
    assert_equal "$(stat -c %a /run/mine/poold/poold.sock)" 600
    systemctl stop mine
}

if [[ ${1-} == --inside && -e /run/with-systemd ]]; then
    cp "$build/tests/programs/ctl_subject" /usr/bin
    run_cases \
        the_units_verify_and_are_sandboxed \
        a_client_starts_it_with_the_shipped_config \
        the_sockets_folder_outlives_a_stop \
        a_deleted_socket_comes_back_with_its_unit_and_the_pools_stay \
        a_reload_reports_its_outcome \
        a_daemon_that_cannot_start_is_not_retried \
        other_users_get_what_the_lists_give \
        the_sandbox_shows_clients_and_memory \
        events_reach_the_journal_with_fields_and_the_audit_log \
        the_timer_writes_metrics \
        the_user_units_keep_a_users_pools
    status=$?
    "$build/tests/programs/service_survival" || status=1
    ((status == 0)) || journalctl --lines 100
    exit $status
fi

# ---- Outside ----

the_units_under_systemd() {
    local status=0
    make -s -o products install BUILD="$build" PREFIX=/usr DESTDIR="$scratch/stage"
    tests/service/with-systemd.sh "$scratch/stage" bash "$0" --inside 2>"$scratch/errors" || status=$?
    ((status != 77)) || skip "$(<"$scratch/errors")"
    cat "$scratch/errors" >&2
    return $status
}

# The mock service manager must get no message from a daemon that is not its service.
a_private_daemon_leaves_its_callers_manager_alone() {
    /usr/bin/python3 - "$scratch/notify" "$build/poolctl" <<'END'
import os, select, socket, subprocess, sys
manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
manager.bind(sys.argv[1])
subprocess.run([sys.argv[2], "run", "--", sys.argv[2], "ping"], check=True, timeout=30,
               env=dict(os.environ, NOTIFY_SOCKET=sys.argv[1]), stdout=subprocess.DEVNULL)
assert not select.select([manager], [], [], 0)[0], manager.recv(512)
END
}

run_cases \
    the_units_have_room_for_every_stored_descriptor \
    a_private_daemon_leaves_its_callers_manager_alone \
    the_units_under_systemd

#!/bin/bash
# usage: tests/service/with-systemd.sh STAGE COMMAND...
#
# Boots this machine's systemd and journald in a throwaway container, runs COMMAND there as root,
# and exits with its status; or with 77 and a reason, where that cannot be done. STAGE comes from
# `make install PREFIX=/usr DESTDIR=STAGE`, and its units are the only ones.
#
# The container's root is an overlay whose writes go to memory. The current folder and $POOLD_BUILD
# are there, read-only. Its one trace outside is a cgroup below the caller's, until it ends.
set -euo pipefail

MARK=/run/with-systemd # how a command can tell that it is inside
# These capabilities could reach past the namespaces, so they are dropped.
WITHHELD=-sys_boot,-sys_module,-sys_rawio,-sys_time,-sys_tty_config,-syslog,-wake_alarm
WITHHELD+=,-audit_control,-audit_read,-audit_write,-mac_admin

cannot() {
    echo "needs $*" >&2
    exit 77
}

# ---- As process 1 of the new namespaces, in the new root ----

mount_at() {
    mkdir -p "$1"
    mount -n "${@:2}" "$1"
}

# PrivateDevices= copies these, and fails without a ptmx.
make_devices() {
    mount_at dev -t tmpfs -o mode=755 tmpfs
    cp -a /dev/{null,zero,full,random,urandom} dev
    mount_at dev/pts -t devpts -o newinstance,ptmxmode=666 devpts
    mount_at dev/shm -t tmpfs tmpfs
    ln -s pts/ptmx dev/ptmx
    ln -s /proc/self/fd dev/fd
}

make_mounts() {
    local folder
    mount_at proc -t proc proc
    mount_at proc/sys --bind -o ro proc/sys
    mount_at sys -t sysfs -o ro sysfs
    mount_at sys/fs/cgroup -t cgroup2 cgroup2
    mount_at tmp -t tmpfs tmpfs
    for folder in run var/log; do
        mount_at $folder -t tmpfs -o mode=755 tmpfs
    done
    for folder in "$@"; do
        mount_at ".$folder" --bind -o ro "$folder"
    done
}

forget_the_machines_units() {
    local folder
    for folder in /etc/{systemd,poold} /{,usr/,usr/local/}lib/systemd/{system,user,*-generators}; do
        [[ ! -d $folder ]] || mount_at "$folder" -t tmpfs -o mode=755 tmpfs
    done
}

write_base_units() {
    local units=/etc/systemd/system target
    mkdir -p $units /etc/systemd/user
    for target in sysinit basic sockets timers shutdown default; do
        printf '[Unit]\nDefaultDependencies=no\n' | tee {$units,/etc/systemd/user}/$target.target
    done >/dev/null
    echo 'Wants=systemd-journald.service' >>$units/default.target
    printf '[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n' >/etc/systemd/journald.conf
    # systemd logs to the journal only once units of both these names run.
    printf '%s\n' '[Socket]' ListenDatagram=/run/systemd/journal/socket PassCredentials=yes \
        ListenStream=/run/systemd/journal/stdout >$units/systemd-journald.socket
    printf '%s\n' '[Unit]' Requires=systemd-journald.socket '[Service]' Type=notify \
        ExecStart=/lib/systemd/systemd-journald StandardOutput=null >$units/systemd-journald.service
}

# boot FOLDER STAGE
boot() {
    local here=$PWD build
    build=$(realpath "${POOLD_BUILD:-.}")
    mount -n -t tmpfs tmpfs "$1" && cd "$1"
    mkdir upper work root
    mount -n -t overlay -o "lowerdir=/,upperdir=$1/upper,workdir=$1/work" overlay root
    cd root
    make_devices
    make_mounts "$here" "$build"
    cp -a "$2" run/stage
    mkdir run/machine
    pivot_root . run/machine
    umount -n --lazy /run/machine
    cd /

    forget_the_machines_units
    tar -C /run/stage -c . | tar -x --keep-directory-symlink --no-overwrite-dir
    write_base_units
    systemd-id128 new >/etc/machine-id
    find /run/stage -path '*/sysusers.d/*' -exec systemd-sysusers {} +
    touch $MARK
    exec setpriv --bounding-set=$WITHHELD env -i container=poold-test \
        /lib/systemd/systemd --log-target=journal
}

if [[ ${1-} == --boot && $$ == 1 ]]; then
    umask 022
    boot "$2" "$3"
fi

# ---- Outside ----

inside() {
    nsenter --target "$init" --all env -i -C "$PWD" PATH=/usr/sbin:/usr/bin:/sbin:/bin \
        POOLD_BUILD="${POOLD_BUILD:-build}" "$@"
}

is_up() {
    init=$(pgrep -P "$container") && [[ -e /proc/$init/root$MARK ]] &&
        inside systemctl is-active --quiet systemd-journald 2>/dev/null
}

# The kernel ends every process in the container with its first.
clean_up() {
    local deadline=$((SECONDS + 10))
    [[ -z $container ]] || { kill -KILL "$container" && wait "$container"; } 2>/dev/null || true
    until find "$cgroup" -depth -type d -delete 2>/dev/null || ((SECONDS > deadline)); do
        sleep 0.02
    done
    rm -rf "$folder"
}

(($# >= 2)) || { echo "usage: $0 STAGE COMMAND..." >&2 && exit 2; }
stage=$(realpath "$1")
namespaces=(unshare --mount --pid --net --ipc --uts --cgroup --fork --kill-child)
[[ -x /lib/systemd/systemd ]] || cannot "systemd"
((EUID == 0)) || cannot "root"
"${namespaces[@]}" true 2>/dev/null || cannot "the right to make namespaces"
hierarchy=$(findmnt --first-only -n -t cgroup2 -o TARGET) || cannot "cgroup2"
cgroup=$(mktemp -d "$hierarchy$(sed -n 's/^0:://p' /proc/self/cgroup)/poold-test.XXXX" 2>/dev/null) ||
    cannot "a cgroup of its own"
chmod 755 "$cgroup"
folder=$(mktemp -d) container=
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

mkdir "$folder/layers"
(
    echo 0 >"$cgroup/cgroup.procs"
    exec "${namespaces[@]}" bash "$0" --boot "$folder/layers" "$stage"
) </dev/null >"$folder/log" 2>&1 &
container=$!

until is_up; do
    kill -0 $container 2>/dev/null || cannot "a container, which failed: $(tail -n 1 "$folder/log")"
    ((SECONDS < 30)) || { echo "systemd did not start: $(<"$folder/log")" >&2 && exit 1; }
    sleep 0.05
done
inside "${@:2}"

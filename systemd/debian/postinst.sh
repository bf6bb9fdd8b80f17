#!/bin/sh
set -e
units="@UNITS@"

case $1 in
configure | abort-upgrade | abort-deconfigure | abort-remove) ;;
*) exit 0 ;;
esac

if [ -e "$DPKG_ROOT/usr/lib/sysusers.d/poold.conf" ]; then
    systemd-sysusers ${DPKG_ROOT:+--root="$DPKG_ROOT"} poold.conf
fi

# A unit that the administrator has disabled stays so. A new one counts as having been enabled.
for unit in $units; do
    if deb-systemd-helper --quiet was-enabled "$unit"; then
        deb-systemd-helper enable "$unit" >/dev/null || true
    else
        deb-systemd-helper update-state "$unit" >/dev/null || true
    fi
done

if [ -z "$DPKG_ROOT" ] && [ -d /run/systemd/system ]; then
    systemctl --system daemon-reload >/dev/null || true
    # One restart, and never a stop: systemd keeps the pools for the first, and drops them at the second.
    if [ -n "$2" ]; then
        deb-systemd-invoke try-restart poold.service >/dev/null || true
    fi
    # shellcheck disable=SC2086 # one argument for each unit
    deb-systemd-invoke start $units >/dev/null || true
fi

#!/bin/sh
set -e

# The user stays, as is Debian's custom: files elsewhere may belong to it.
if [ "$1" = purge ]; then
    if command -v deb-systemd-helper >/dev/null; then
        deb-systemd-helper purge @UNITS@ >/dev/null || true
    fi
    rm -f "$DPKG_ROOT/etc/systemd/system/timers.target.wants/poold-metrics.timer"
    rm -rf "$DPKG_ROOT/var/lib/poold-metrics" "$DPKG_ROOT/var/log/poold"
fi

if [ "$1" = remove ] && [ -z "$DPKG_ROOT" ] && [ -d /run/systemd/system ]; then
    systemctl --system daemon-reload >/dev/null || true
fi

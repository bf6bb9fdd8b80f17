#!/bin/sh
set -e

# An upgrade leaves the daemon running, for postinst to restart.
if [ "$1" = remove ] && [ -z "$DPKG_ROOT" ] && [ -d /run/systemd/system ]; then
    deb-systemd-invoke stop poold-metrics.timer @UNITS@ >/dev/null || true
fi

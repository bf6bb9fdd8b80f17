#!/bin/sh
# Runs the GStreamer suites with ASan in the plugin. GLib does not free all that it has at its end,
# so leaks are left to GStreamer's tracer.
export POOLD_PLUGIN_BUILD="${POOLD_BUILD:-build}/asan" G_SLICE=always-malloc
export ASAN_OPTIONS="${ASAN_OPTIONS:-}:detect_leaks=0"
exec tests/gstreamer/test_gstreamer.sh "$@"

#!/bin/bash
# Runs the suites in tests/gstreamer/. An argument picks the cases that have it in their name.
set -eu
build=$(realpath "${POOLD_BUILD:-build}")
export POOLD_PLUGIN_BUILD=${POOLD_PLUGIN_BUILD:-$build}

skip() {
    echo "[ RUN      ] gstreamer"
    echo "[  SKIPPED ] gstreamer: it needs $1; see \`systemd/debian/dependencies.sh check optional\`"
    exit 0
}

"${PKG_CONFIG:-pkg-config}" --exists 'gstreamer-video-1.0 >= 1.20' || skip "GStreamer's headers"
command -v gst-launch-1.0 >/dev/null || skip "GStreamer's tools"

# A folder with only these is quick to scan.
plugins=$(mktemp -d)
chmod 755 "$plugins"
trap 'rm -rf "$plugins"' EXIT
installed=$("${PKG_CONFIG:-pkg-config}" --variable=pluginsdir gstreamer-1.0)
for name in core{elements,tracers} {audio,video}testsrc audioconvert rawparse theora ogg opus videoconvert; do
    files=("$installed/libgst$name"*.so)
    [[ -e ${files[0]} ]] || skip "GStreamer's plugin $name"
    ln -s "${files[@]}" "$plugins"
done

export GST_PLUGIN_SYSTEM_PATH=$plugins GST_PLUGIN_PATH=$POOLD_PLUGIN_BUILD/gstreamer
export GST_REGISTRY=$plugins/registry GST_REGISTRY_FORK=no
export PYTHONPATH=$build/python:tests/python OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1
"$POOLD_PLUGIN_BUILD/tests/gstreamer/player" "pooldsrc ! pooldsink" </dev/null
chmod 644 "$GST_REGISTRY"
GST_REGISTRY_UPDATE=no "${PYTHON:-/usr/bin/python3}" tests/gstreamer/pipelines.py "$@"

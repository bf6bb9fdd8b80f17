#!/bin/sh
# usage: poolctl run -- client/examples/detector.sh FILE.ogv [FRAMES]
#
# Three processes: a test video, detector.py, which draws on it, and a recorder.
set -eu

gst-launch-1.0 -q videotestsrc pattern=ball num-buffers="${2:-90}" ! video/x-raw,format=RGB \
    ! pooldsink channel=cam wait-for-consumers=1 &
camera=$!
"${PYTHON:-/usr/bin/python3}" "$(dirname "$0")/detector.py" &
detector=$!
trap 'kill $camera $detector 2>/dev/null || true' EXIT

gst-launch-1.0 -q pooldsrc channel=marked lossless=true keep-timestamps=true ! videoconvert \
    ! theoraenc ! oggmux ! filesink location="$1"
wait $camera
wait $detector
trap - EXIT

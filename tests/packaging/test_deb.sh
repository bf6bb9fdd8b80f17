#!/bin/bash
# Builds the Debian packages, and installs them in a throwaway overlay of this machine.
# shellcheck source=tests/support/cases.sh
. tests/support/cases.sh

# ---- Inside the overlay ----

leftovers() {
    find /run/written/{usr,etc,var/lib,var/log} ! -type c \( -path '*poold*' -o -name '*poolc[lt]*' \)
}

# No systemd runs here, so a mock systemctl logs what the packages' scripts ask of it.
mock_systemd() {
    mkdir -p /run/systemd/system
    rm -f /usr/sbin/policy-rc.d /var/lib/man-db/auto-update /etc/dpkg/dpkg.cfg.d/*
    cp "$(command -v systemctl || echo /bin/false)" /run/systemctl
    rm -f /usr/bin/systemctl /bin/systemctl
    cat >/usr/bin/systemctl <<'END'
#!/bin/sh
echo "$*" >>/run/calls
case $* in *is-enabled* | *preset*) SYSTEMD_OFFLINE=1 exec /run/systemctl "$@" ;; esac
END
    chmod +x /usr/bin/systemctl
}

# The starts, stops and restarts that a dpkg command causes.
jobs_of() {
    : >/run/calls
    dpkg "$@" >&2 || return
    sed -En 's/--[a-z]+ //g; /^[a-z-]*(start|stop) /p' /run/calls
}

use_the_packages() {
    assert_equal "$(dpkg --verify poold libpoolclient1 libpoolclient-dev)" ""
    assert_lacks "$(readelf -d /usr/bin/poolctl)" PATH
    getent passwd poold
    assert_contains "$(zcat /usr/share/man/man3/poold_acquire.3.gz)" libpoolclient
    # shellcheck disable=SC2046 # a list of flags
    cc /run/hello.c $(pkg-config --cflags --libs poolclient) -o /run/hello
    poold --check-config --config /etc/poold/poold.conf
    assert_contains "$(poolctl run --config /run/examples.conf -- /run/hello)" "hello from a slot"
    if command -v gst-launch-1.0 && compgen -G '/run/gstreamer1.0-poold_*.deb'; then
        GST_REGISTRY=/run/registry poolctl run -- \
            gst-launch-1.0 fakesrc num-buffers=3 sizetype=fixed ! pooldsink
    fi
}

install_upgrade_and_purge() {
    local jobs wanted=/etc/systemd/system/multi-user.target.wants/poold.service
    mock_systemd
    jobs=$(jobs_of --install /run/*.deb)
    [[ $jobs == start*poold.service* && -L $wanted ]] || fail "not enabled and started: $jobs"
    [[ $jobs == *poold.socket* && -L /etc/systemd/system/sockets.target.wants/poold.socket ]] ||
        fail "the socket is not enabled and started: $jobs"
    assert_lacks "$jobs" metrics
    assert_contains "$(leftovers)" /usr/bin/poolctl
    use_the_packages

    echo "# mine" >>/etc/poold/poold.conf
    jobs=$(jobs_of --install /run/poold_*.deb)
    assert_equal "$(grep -v '^start ' <<<"$jobs")" "try-restart poold.service"
    grep -qx "# mine" /etc/poold/poold.conf

    mkdir /var/lib/poold-metrics /var/log/poold
    jobs=$(jobs_of --remove poold)
    [[ $jobs == stop*poold.service* && $jobs == *poold.socket* ]] || fail "not stopped: $jobs"
    grep -qx "# mine" /etc/poold/poold.conf
    dpkg --purge gstreamer1.0-poold poold libpoolclient-dev libpoolclient1
    assert_equal "$(leftovers)" ""
}

# As the first process of new namespaces. Every write goes to a tmpfs, which ends with them.
enter_overlay() {
    local root=$1/layers/root
    mkdir "$1/layers"
    mount -n -t tmpfs tmpfs "$1/layers"
    mkdir "$1"/layers/{upper,work,root}
    mount -n -t overlay -o "lowerdir=/,upperdir=$1/layers/upper,workdir=$1/layers/work" overlay \
        "$root" || exit 77
    mount -n -t proc proc "$root/proc"
    mount -n -t tmpfs tmpfs "$root/run"
    mkdir "$root/run/written"
    mount -n --bind "$1/layers/upper" "$root/run/written"
    mount -n -t tmpfs tmpfs "$root/dev"
    cp -a /dev/{null,zero,urandom} "$root/dev"
    cp --parents tests/{support/cases,packaging/test_deb}.sh "$root/run"
    cp "$1"/*.deb client/examples/{hello.c,examples.conf} "$root/run"
    exec chroot "$root" env -i -C /run PATH=/usr/sbin:/usr/bin:/sbin:/bin \
        bash tests/packaging/test_deb.sh --inside
}

case ${1-} in
--enter)
    [[ $$ == 1 ]] || fail "--enter is for new namespaces only"
    set -eu
    enter_overlay "$2"
    ;;
--inside)
    [[ $$ == 1 && -d /run/written ]] || fail "--inside is for the overlay only"
    trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
    set -eEu -o pipefail
    install_upgrade_and_purge
    exit
    ;;
esac

# ---- Outside ----

packages_install_run_upgrade_and_purge() {
    command -v dpkg-shlibdeps || skip "needs dpkg-dev"
    make -s -o products BUILD="${POOLD_BUILD:-build}" DEB_FOLDER="$scratch" deb
    assert_contains "$(dpkg-deb --field "$scratch"/poold_*.deb Depends)" libuv1
    assert_contains "$(dpkg-deb --field "$scratch"/libpoolclient1_*.deb Depends)" libmsgpack
    if [[ -e ${POOLD_BUILD:-build}/gstreamer/libgstpoold.so ]]; then
        assert_contains "$(dpkg-deb --field "$scratch"/gstreamer1.0-poold_*.deb Depends)" libgstreamer
        assert_lacks "$(dpkg-deb --contents "$scratch"/poold_*.deb)" libgst
    fi

    local private=(unshare --mount --propagation private --pid --fork --kill-child --net --ipc)
    command -v systemd-sysusers || skip "built, but installing needs systemd-sysusers"
    "${private[@]}" true || skip "built, but installing needs root and namespaces"
    local status=0
    "${private[@]}" bash "$0" --enter "$scratch" || status=$?
    ((status != 77)) || skip "built, but installing needs an overlay of /"
    return $status
}

run_cases packages_install_run_upgrade_and_purge

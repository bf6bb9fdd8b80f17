#!/bin/bash
# The Python package installs into a clean virtual environment, with no package index, and is then
# all that a user who is not root needs.
# shellcheck source=tests/support/cases.sh
. tests/support/cases.sh

python=${PYTHON:-/usr/bin/python3}
export PIP_CONFIG_FILE=/dev/null PIP_NO_INDEX=1 PIP_FIND_LINKS=/usr/share/python-wheels \
    PIP_DISABLE_PIP_VERSION_CHECK=1 CFLAGS='-O0 -g0'
unset PYTHONPATH PIP_NO_CACHE_DIR

# A copy, since builds leave files beside their sources.
copy_sources() {
    mkdir "$scratch/source"
    cp -r client daemon proto .gitignore "$scratch/source"
    awk '/^```python/ { on = 1; next } on && /^```/ { exit } on' docs/guides/python.md \
        >"$scratch/example.py"
    chmod -R a+rX "$scratch"
    cd "$scratch" || return
}

# as_user VENV COMMAND...: runs it with nothing else on its PATH, and not as root.
as_user() {
    local drop=()
    ((EUID != 0)) || drop=(setpriv --reuid 65534 --regid 65534 --clear-groups)
    "${drop[@]}" env -i PATH="$PWD/$1/bin" "${@:2}"
}

# install_and_use VENV WHAT
install_and_use() {
    umask 022
    "$python" -m venv --without-pip "$1"
    "$python" -m pip --python "$1/bin/python" install -q "$2"
    rm -rf source
    assert_equal "$(as_user "$1" python -I example.py)" hello
    assert_equal "$(as_user "$1" poold --version)" \
        "poold $(as_user "$1" python -c 'import poolclient; print(poolclient.__version__)')"
    assert_contains "$(as_user "$1" poolctl run --config built-in -- poolctl stats)" size-16m
}

# pip keeps the wheel that it builds for a commit, which saves compiling twice.
a_git_url_installs_and_so_does_its_wheel() {
    copy_sources
    export GIT_CONFIG_GLOBAL=/dev/null PIP_CACHE_DIR=$scratch/cache
    git -C source init -q
    git -C source add .
    git -C source -c user.name=test -c user.email=test@localhost commit -qm sources
    install_and_use first \
        "git+file://$scratch/source@$(git -C source rev-parse HEAD)#subdirectory=client/python"
    rm -rf first
    install_and_use second "$(find cache -name 'poolclient-*-cp311-abi3-linux_*.whl')"

    cd second/lib/*/site-packages/poolclient || return
    [[ -e py.typed && -e _core.pyi ]]
    assert_equal "$(nm -D --defined-only _core.abi3.so | awk '{ print $3 }')" PyInit__core
    assert_equal "$(objdump -p _core.abi3.so bin/poold bin/poolctl |
        awk '/NEEDED/ && $2 !~ /^ld-linux/ { print $2 }' | sort -u)" libc.so.6
}

# Compiling it all again is left to `make torture`.
the_sdist_has_the_sources() {
    copy_sources
    "$python" -m build --no-isolation --sdist --outdir . source/client/python
    mkdir unpacked
    tar xf poolclient-*.tar.gz -C unpacked --strip-components=1
    local path
    for path in proto daemon client/{src,include,ctl,python/src}; do
        diff -r "source/$path" "unpacked/library/$path"
    done
    diff -r -x __pycache__ source/client/python/poolclient unpacked/poolclient
    cmp source/client/python/core.map unpacked/core.map
    [[ -z ${POOLD_TORTURE-} ]] || install_and_use venv poolclient-*.tar.gz
}

a_build_names_the_packages_that_it_lacks() {
    copy_sources
    cat >pkg-config <<'END'
#!/bin/sh
case "$*" in *libuv* | *jansson*) exit 1 ;; *) exec pkg-config "$@" ;; esac
END
    PKG_CONFIG="sh $scratch/pkg-config" "$python" -m build --no-isolation --wheel \
        source/client/python >output 2>&1 && fail "it was built without libuv"
    assert_contains "$(<output)" $'apt-get install libuv1-dev libjansson-dev\n'
}

run_cases a_git_url_installs_and_so_does_its_wheel the_sdist_has_the_sources \
    a_build_names_the_packages_that_it_lacks

#!/bin/bash
# The Python package installs into a clean virtual environment, with no package index.
# shellcheck source=tests/support/cases.sh
. tests/support/cases.sh

python=${PYTHON:-/usr/bin/python3}
export PIP_CONFIG_FILE=/dev/null PIP_NO_INDEX=1 PIP_FIND_LINKS=/usr/share/python-wheels \
    PIP_DISABLE_PIP_VERSION_CHECK=1 CFLAGS='-O0 -g0'
unset PYTHONPATH PIP_NO_CACHE_DIR

# A copy, since builds leave files beside their sources.
copy_sources() {
    mkdir "$scratch/source"
    cp -r client proto .gitignore "$scratch/source"
    cd "$scratch" || return
}

# install_and_use VENV WHAT
install_and_use() {
    "$python" -m venv --without-pip "$1"
    "$python" -m pip --python "$1/bin/python" install -q "$2"
    assert_equal "$("$POOLD_BUILD/poolctl" run -- "$1/bin/python" -I -c '
import poolclient
with poolclient.connect() as client, client.acquire(5) as slot:
    slot.buf[:5] = b"hello"
    print(bytes(client.claim(slot.offer(5))).decode(), poolclient.__version__)')" \
        "hello $("$POOLD_BUILD/poold" --version | awk '{ print $2; exit }')"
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
    rm -rf source first
    install_and_use second "$(find cache -name 'poolclient-*-cp311-abi3-linux_*.whl')"

    cd second/lib/*/site-packages/poolclient || return
    [[ -e py.typed && -e _core.pyi ]]
    assert_equal "$(nm -D --defined-only _core.abi3.so | awk '{ print $3 }')" PyInit__core
    assert_equal "$(objdump -p _core.abi3.so | awk '/NEEDED/ && $2 !~ /^(libc\.so|ld-linux)/')" ""
}

the_sdist_has_the_library() {
    copy_sources
    "$python" -m build --no-isolation --sdist --outdir . source/client/python
    tar xf poolclient-*.tar.gz --strip-components=1
    local path
    for path in proto client/{src,include,python/src}; do
        diff -r "source/$path" "library/$path"
    done
    diff -r -x __pycache__ source/client/python/poolclient poolclient
    cmp source/client/python/core.map core.map
}

run_cases a_git_url_installs_and_so_does_its_wheel the_sdist_has_the_library

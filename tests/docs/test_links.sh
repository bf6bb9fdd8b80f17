#!/bin/bash
# Every link in the manual, and every path that names one of its pages, must lead somewhere.
# shellcheck source=tests/support/cases.sh
. tests/support/cases.sh

checker=$PWD/tests/docs/links.py

no_link_is_broken() {
    find README.md Makefile .ci client daemon docs proto systemd tests -type f \
        ! -name '*.pyc' ! -path 'tests/docs/test_links.sh' -exec /usr/bin/python3 "$checker" {} +
}

the_index_lists_every_page() {
    local page
    for page in docs/*/*.md; do
        assert_contains "$(<docs/README.md)" "(${page#docs/})"
    done
}

broken_links_are_found() {
    local report
    cd "$scratch" || exit
    mkdir docs
    printf '%s\n' '# A [good] title' '[a](#a-good-title) [b](page.md#absent) [c](gone.md)' >docs/page.md
    echo '/* See docs/page.md and docs/moved.md. */' >source.c
    report=$(/usr/bin/python3 "$checker" docs/page.md source.c) && fail "the checker passed"
    assert_equal "$report" "docs/page.md: docs/page.md has no heading #absent
docs/page.md: there is no docs/gone.md
source.c: there is no docs/moved.md"
}

run_cases \
    no_link_is_broken \
    the_index_lists_every_page \
    broken_links_are_found

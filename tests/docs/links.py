"""Prints each broken reference to the manual in the files given, and exits 1 if there is any.

In Markdown, it checks relative links and their anchors. In any file, it checks the paths of pages
that are named from the top of the checkout or of the installed manual.
"""

import re
import sys
from pathlib import Path

FENCED_BLOCK = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?![a-z]+:)([^)#]*)#?([^)]*)\)")
NAMED_PAGE = re.compile(r"(?:\bdocs|@DOCDIR@)/([\w/-]+\.(?:md|yml))#?([\w-]*)")


def prose(page: Path) -> str:
    return FENCED_BLOCK.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """The anchors of a page's headings, as GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def references(file: Path) -> list[tuple[Path, str]]:
    text = file.read_text(errors="replace")
    found = [(Path("docs", path), anchor) for path, anchor in NAMED_PAGE.findall(text)]
    if file.suffix == ".md":
        found += [(file.parent / path if path else file, anchor)
                  for path, anchor in LINK.findall(prose(file))]
    return found


def main() -> int:
    status = 0
    for file in map(Path, sys.argv[1:]):
        for target, anchor in references(file):
            if not target.exists():
                print(f"{file}: there is no {target}")
                status = 1
            elif anchor and anchor not in anchors(target):
                print(f"{file}: {target} has no heading #{anchor}")
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())

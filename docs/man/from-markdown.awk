# Prepares a page of docs/reference/ for go-md2man. Its title must read "# name(section): summary".
# Tables become lists, which suit a narrow terminal, and links become the names of their pages.

function plain_links(line,    link, text, page, done) {
    while (match(line, /\[[^][]*\]\([^)]*\)/)) {
        done = done substr(line, 1, RSTART - 1)
        split(substr(line, RSTART + 1, RLENGTH - 2), link, /\]\(/)
        line = substr(line, RSTART + RLENGTH)
        text = link[1]
        page = link[2]
        sub(/#.*/, "", page)
        if (page != "" && !sub(/^\.\.\//, "", page))
            page = "reference/" page
        if (page == "" || text ~ /\([1-8]\)$/)
            done = done text
        else if (text ~ /\.md$/)
            done = done "*" page "*"
        else
            done = done text " (*" page "*)"
    }
    return done line
}

# The first cell is the term, and the last its description. Others follow under their column's title.
function print_row(    cells, count, i, text) {
    count = split(substr($0, 3, length($0) - 4), cells, / \| /)
    text = cells[count]
    for (i = 2; i < count; i++)
        text = text " " titles[i] ": " cells[i] "."
    print cells[1] "\n: " text "\n"
}

/^```/ { in_code = !in_code }
in_code { print; next }

FNR == 1 {
    split(substr($0, 3), title, /\(|\): /)
    print "# " toupper(title[1]) " " title[2] " \"\" \"poold @VERSION@\"\n"
    print "## NAME\n\n" title[1] " - " title[3]
    next
}

/^<!-- The man page has each command's help here/ {
    while ((getline line <commands) > 0)
        print line
    next
}

/^## [^`]/ { $0 = toupper($0) }
{ $0 = plain_links($0) }

/^\|/ {
    if (++row == 1)
        split(substr($0, 3), titles, / \| /)
    else if (row > 2)
        print_row()
    next
}

{ row = 0; print }

END {
    print "\n## SEE ALSO\n\n**poold**(8), **poolctl**(1), **poold.conf**(5), **libpoolclient**(3)\n"
    print "The other pages that are named here are in *@DOCDIR@*."
}

# Turns the C headers into the man page libpoolclient(3).
#
# The first comment gives the page's name and description, and "---- Title ----" starts a section.
# Any other comment describes the declarations below it, up to the next comment or blank line.

# Escapes text for roff, and sets `words in backquotes` in bold.
function escape(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    while (sub(/`/, "\\fB", text))
        sub(/`/, "\\fR", text)
    return "\\&" text
}

# Prints the comment that was read last. Its indented lines are an example.
function print_comment(paragraph_break,    i, line, in_example) {
    for (i = 1; i <= comment_lines; i++) {
        line = comment[i]
        if ((line ~ /^    /) != in_example)
            print (in_example = !in_example) ? ".EX" : ".EE"
        print line == "" ? paragraph_break : escape(line)
    }
    if (in_example)
        print ".EE"
    comment_lines = 0
}

function print_term(text) {
    print terms++ ? ".TQ" : ".TP"
    print "\\fB" escape(text) "\\fR"
}

# Prints the pending comment: under its declarations, or as a paragraph if it has none.
function end_entry() {
    if (comment_lines && !terms)
        print ".PP"
    print_comment(terms ? ".IP" : ".PP")
    terms = 0
}

# A struct's name comes last, so read ahead for it.
function struct_name(    line, number, name) {
    while (name == "" && (getline line <FILENAME) > 0)
        if (++number > FNR && line ~ /^} /)
            name = substr(line, 3, length(line) - 3)
    close(FILENAME)
    return name
}

function read_comment(    line, is_last) {
    for (line = $0; !is_last; is_last || getline line) {
        is_last = sub(/ *\*\/$/, "", line)
        sub(/^ *\/?\* ?/, "", line)
        comment[++comment_lines] = line
    }
}

BEGIN {
    print ".TH LIBPOOLCLIENT 3 \"\" \"poold @VERSION@\"\n.nr HY 0\n.nh\n.ad l"
}

/^ *\/\*/ {
    end_entry()
    read_comment()
    if (!has_name++) {
        sub(/: /, " - ", comment[1])
        print ".SH NAME\n" escape(comment[1])
        print ".SH SYNOPSIS\n.B #include <poolclient.h>\n.SH DESCRIPTION"
    } else if (gsub(/ ?---- ?/, "", comment[1])) {
        print ".SH " toupper(comment[1])
    } else {
        next
    }
    comment[1] = ""
    print_comment(".PP")
    next
}

# An inline function's body is not shown, nor a typedef that only checks a layout.
/^\{/ {
    while ($0 !~ /^}/ && getline > 0)
        continue
    next
}

/^typedef char/ {
    while ($0 !~ /;$/ && getline > 0)
        continue
    comment_lines = 0
    next
}

/^typedef struct \{/ {
    print_term(struct_name())
    end_entry()
    print ".RS"
    next
}

/^} / {
    end_entry()
    print ".RE"
    next
}

# Of the preprocessor's lines, only a constant with a comment is shown.
/^#/ {
    if ($1 == "#define" && comment_lines)
        print_term($2)
    while (/\\$/)
        getline
    end_entry()
    next
}

/^$|^enum \{|^}|^extern |^typedef struct / {
    end_entry()
    next
}

$2 == "=" {
    print_term($1)
    next
}

{
    declaration = $0
    while (declaration !~ /;|\)$/ && getline > 0)
        declaration = declaration " " $0
    gsub(/  +/, " ", declaration)
    sub(/^ |^POOLD_ARRAY_FUNCTION_ /, "", declaration)
    print_term(declaration)
}

END {
    print ".SH SEE ALSO\n.BR poold (8),\n.BR poolctl (1),\n.BR poold.conf (5),"
    print "and the guides in\n.IR @DOCDIR@ ."
}

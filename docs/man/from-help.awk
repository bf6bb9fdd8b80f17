# Prints what `poolctl help` says of each command, as Markdown for poolctl(1).
# usage: awk -v poolctl=PATH -f from-help.awk

function escape(text) {
    gsub(/[][*_<>\\`]/, "\\\\&", text)
    return text
}

# A row of help is a term, two or more spaces, and its description. The options that every
# command takes are left out, and so is the heading of a list that has no others.
function print_row(line,    cells) {
    split(line, cells, /  +/)
    if (cells[2] ~ /^--(socket|json)/)
        return
    print heading "\n\n`" cells[2] "`\n: " escape(cells[3]) "\n"
    heading = ""
}

function print_command(name,    help, line, cells) {
    heading = ""
    print "### " name "\n"
    help = poolctl " help " name
    while ((help | getline line) > 0 && line != "Examples:") {
        if (sub(/^Usage: /, "", line))
            print "`" line "`"
        else if (line ~ /^  /)
            print_row(line)
        else if (line == "Arguments:")
            heading = line
        else
            print escape(line)
    }
    print "Examples:\n\n```"
    while ((help | getline line) > 0) {
        split(line, cells, /  +/)
        print cells[3] "\n" cells[2]
    }
    print "```\n"
    if (close(help))
        exit 1
}

BEGIN {
    overview = poolctl " --help"
    while ((overview | getline) > 0) {
        if (!/^  /)
            in_commands = $0 == "Commands:"
        else if (in_commands)
            print_command($1)
    }
}

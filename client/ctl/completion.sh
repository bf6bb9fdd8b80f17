# shellcheck shell=bash
# Bash completion for poolctl and poold. Commands and options come from their --help, and the names
# of pools, channels, clients and settings from the daemon.

# Offers the lines of stdin that start with $1, the part of the word that readline replaces.
_poolctl_offer() {
    local choice
    while IFS= read -r choice; do
        [[ $choice == "$1"* && $choice =~ ^[A-Za-z0-9_./=-]+$ ]] && COMPREPLY+=("$choice")
    done
}

_poolctl_files() {
    compopt -o default 2>/dev/null
}

# The caller has set $tool and $socket.
_poolctl_ask() {
    timeout 2 "$tool" ${socket:+--socket "$socket"} "$@" 2>/dev/null
}

# The column under title $1, in the first table of a report.
_poolctl_column() {
    _poolctl_ask "${@:2}" | awk -v title="$1" '
        NR == 1 { for (i = 1; i <= NF; i++) if ($i == title) column = i; next }
        !NF || !column { exit }
        { print $column }'
}

# The keys that command $1 takes for pool $2, or without a pool for the daemon.
_poolctl_keys() {
    local pool=$2
    [[ $1 == create ]] && pool=$(_poolctl_column POOL stats | head -n 1)
    _poolctl_ask settings ${pool:+"$pool"} | awk -v command="$1" '
        !NF { exit }
        /^  / && (command == "create" || $NF != "fixed") { print $1 "=" }'
}

# Completes $3 as a value of kind $2, which is its placeholder in the help of command $1.
_poolctl_value() {
    case $1:$2 in
    create:POOL) ;;
    *:POOL) _poolctl_offer "$3" < <(_poolctl_column POOL stats) ;;
    *:CLIENT) _poolctl_offer "$3" < <(_poolctl_column NAME clients) ;;
    channels:NAME | *:CHANNEL) _poolctl_offer "$3" < <(_poolctl_column CHANNEL channels --interval 0) ;;
    templates:NAME) _poolctl_offer "$3" < <(_poolctl_column TEMPLATE templates) ;;
    *:EVENT)
        _poolctl_offer "$3" < <("$tool" audit --event '?' 2>&1 |
            sed -n 's/.*one of //p' | tr -s ', ' '\n')
        ;;
    *:FILE | *:PATH) _poolctl_files ;;
    esac
}

# Completes $2 as the next operand of command $1, whose help is $3. The earlier operands follow.
_poolctl_operand() {
    local command=$1 word=$2 kinds
    mapfile -t kinds < <(sed -n '/^Arguments:/,/^$/s/^  \([A-Z][A-Z=]*\).*/\1/p' <<<"$3")
    shift 3
    if [[ $command == run ]]; then
        (($#)) || mapfile -t COMPREPLY < <(compgen -c -- "$word")
        _poolctl_files
    elif [[ ${kinds[1]-} == KEY=VALUE && $# -gt 0 ]]; then
        _poolctl_offer "$word" < <(_poolctl_keys "$command" "${1#--daemon}")
        compopt -o nospace 2>/dev/null
    else
        _poolctl_value "$command" "${kinds[$#]-}" "$word"
    fi
}

_poolctl() {
    local tool=${1/#\~/$HOME} socket='' command='' help word wanted='' option words operands=()
    local line=${COMP_LINE:0:COMP_POINT}
    # COMP_WORDS would be split at each "=".
    read -ra words <<<"$line"
    [[ $line == *' ' ]] && words+=('')
    local current=${words[-1]}
    [[ $current == --*=* ]] && words=("${words[@]:0:${#words[@]}-1}" "${current%%=*}" "${current#*=}")
    current=${words[-1]}

    COMPREPLY=()
    help=$("$tool" --help 2>/dev/null)
    for word in "${words[@]:1:${#words[@]}-2}"; do
        if [[ $wanted ]]; then
            [[ $option == --socket ]] && socket=${word/#\~/$HOME}
            wanted=
        elif [[ $word == --socket=* ]]; then
            socket=${word#*=}
        elif [[ $word == -* && $word != --daemon ]]; then
            option=$word
            [[ $help =~ $'\n'"  $word "([A-Z]+) ]] && wanted=${BASH_REMATCH[1]}
        elif [[ $command ]]; then
            operands+=("$word")
        elif [[ $word != help ]]; then
            command=$word
            help=$("$tool" "$command" --help 2>/dev/null)
        fi
    done

    if [[ $wanted ]]; then
        _poolctl_value "$command" "$wanted" "$current"
    elif [[ $current == -* ]]; then
        _poolctl_offer "$current" < <(sed -n 's/^  \(--[a-z-]*\).*/\1/p' <<<"$help${command:+$'\n  --help'}")
    elif [[ $command ]]; then
        _poolctl_operand "$command" "$current" "$help" "${operands[@]}"
    else
        _poolctl_offer "$current" < <(sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\).*/\1/p' <<<"$help")
    fi
}

_poold() {
    COMPREPLY=()
    case $3 in
    -c | --config | -s | --socket | =) _poolctl_files ;;
    *) _poolctl_offer "$2" < <("${1/#\~/$HOME}" --help 2>/dev/null |
        sed -n 's/^  ....\(--[a-z-]*\).*/\1/p') ;;
    esac
}

complete -F _poolctl poolctl
complete -F _poold poold

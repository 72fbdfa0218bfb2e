# shellcheck shell=bash
# Named cases for the tests that are shell scripts. A script that calls `check` must not set -e itself.

# check NAME COMMAND...: run COMMAND in a subshell that stops at its first failure; show its output only then.
check() {
    local name=$1 log start=$SECONDS
    shift
    log=$(mktemp)
    (
        set -Eeuo pipefail
        shopt -s inherit_errexit
        trap 'echo "failed: $BASH_COMMAND" >&2' ERR
        "$@"
    ) >"$log" 2>&1
    # shellcheck disable=SC2181 # inside an `if`, bash would ignore the case's `set -e`
    if [ $? = 0 ]; then
        echo "ok - $name ($((SECONDS - start)) s)"
    else
        echo "not ok - $name"
        sed 's/^/    /' "$log"
    fi
    rm -f "$log"
}

# prints EXPECTED COMMAND...: COMMAND succeeds, and its stdout is EXPECTED.
prints() {
    local expected=$1 actual
    shift
    actual=$("$@")
    diff -u --label expected --label "$*" <(echo "$expected") <(echo "$actual")
}

# contains WORDS TEXT
contains() {
    [[ $2 == *"$1"* ]] || {
        printf '"%s" is not in:\n%s\n' "$1" "$2" >&2
        return 1
    }
}

# fails_with WORDS COMMAND...
fails_with() {
    local words=$1 output
    shift
    if output=$("$@" 2>&1); then
        printf '%s succeeded:\n%s\n' "$*" "$output" >&2
        return 1
    fi
    contains "$words" "$output"
}

# eventually COMMAND...: COMMAND succeeds within $PATIENCE seconds. It is tried every $POLL.
eventually() {
    local deadline=$((SECONDS + ${PATIENCE:-120}))
    until "$@" >/dev/null 2>&1; do
        if [ $SECONDS -gt $deadline ]; then
            echo "gave up waiting for: $*" >&2
            "$@"
            return
        fi
        sleep "${POLL:-0.2}"
    done
}

# sum_up TITLE LOG...: count what `check` printed into the logs; fail if a case did.
sum_up() {
    cat "${@:2}" | awk -v title="$1" '
        /^ok - / { passed++ } /^not ok - / { failed++ } /^ignored - / { skipped++ }
        END { printf "%s: %d passed, %d failed, %d skipped\n", title, passed, failed, skipped; exit failed || !passed }'
}

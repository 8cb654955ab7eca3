# Sourced by .ci/run. Runs commands in the background, and shows the output of each in one piece.

asides=$(mktemp -d)

# aside NAME COMMAND...: `timeout` leads a process group, so that ending it ends all that it started.
aside() {
    name=$1
    shift
    timeout --verbose 1h "$@" >"$asides/$name.log" 2>&1 &
    echo $! >"$asides/$name.pid"
}

# await NAME: waits for it, shows its output, and fails if it did.
await() {
    status=0
    wait "$(cat "$asides/$1.pid")" || status=$?
    rm "$asides/$1.pid"
    echo "--- $1"
    cat "$asides/$1.log"
    [ $status -eq 0 ] || echo "--- $1 failed, with status $status" >&2
    return $status
}

await_all() {
    failed=
    for file in "$asides"/*.pid; do
        name=$(basename "$file" .pid)
        await "$name" || failed="$failed $name"
    done
    [ -z "$failed" ] || { echo "Failed:$failed" >&2 && return 1; }
}

end_asides() {
    pkill --parent $$ || true # The id of one that has ended may be another process's by now.
    wait
    rm -rf "$asides"
}

trap end_asides EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

#!/bin/bash
# Checks the manual against a finished build. docs/testing.md has the convention.
set -u
build=$(realpath "${1:?usage: $0 BUILD_DIR}")
here=$(dirname "$(realpath "$0")")
tools=$here/../../build/tools
export PYTHONPATH=$tools/markdown DOCS_PYTHON=${DOCS_PYTHON:-$tools/environment/bin/python}

if ! python3 -c 'import markdown_it' 2>/dev/null; then
    echo "skip manual: there is no markdown-it-py; run make deps"
    exit
fi
# Where Linux allows it, the snippets get a network that has only loopback.
alone=(unshare --map-current-user --keep-caps --net sh -c 'ip link set lo up && exec "$@"' sh)
"${alone[@]}" true 2>/dev/null || alone=()
exec "${alone[@]}" python3 -B "$here/main.py" "$build"

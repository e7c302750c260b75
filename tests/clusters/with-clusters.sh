#!/bin/bash
# Starts both test clusters afresh, runs a command, and stops them. It needs root.
set -euo pipefail
here=$(dirname "$(realpath "$0")")

stop() {
    "$here/slurm.sh" down
    "$here/oar.sh" down
}

stop >/dev/null
trap stop EXIT
"$here/slurm.sh" up
"$here/oar.sh" up
"$@"

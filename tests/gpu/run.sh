#!/bin/bash
# Checks the CUDA path against the CPU's, then benchmarks it beside its peers.
# It needs a GPU, and a Python (PYTHON) with torch 2.11, whose libtorch the programs borrow.
# It ends within KIT_SECONDS, which is 8 minutes by default. `run.sh --help` lists the options.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=${PYTHON:-python3}
kit_seconds=${KIT_SECONDS:-480}

refuse() {
    echo "error: $1" >&2
    exit 2
}
[[ $kit_seconds =~ ^[1-9][0-9]*$ ]] || refuse "KIT_SECONDS is \`$kit_seconds\`; give a whole number of seconds"
[[ -d programs ]] || refuse "this is not a packed kit; run \`make gpu-kit\`, then target/gpu/tests/gpu/run.sh"

# Runs a command, and kills it early enough to leave time for cleaning up.
before_deadline() {
    local left=$((kit_seconds - SECONDS - 7))
    timeout --foreground --verbose --kill-after 3 $((left > 1 ? left : 1)) "$@"
}

# All temporary files go here, so that a part that is killed leaves none behind.
TMPDIR=$(mktemp -d)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT

for program in vbsweep vbsweep-train checks; do
    before_deadline gzip --decompress --stdout "programs/$program.gz" >"$TMPDIR/$program"
    chmod +x "$TMPDIR/$program"
done
export VBSWEEP=$TMPDIR/vbsweep VBSWEEP_TRAINER=$TMPDIR/vbsweep-train

find_torch='import importlib.util; print(importlib.util.find_spec("torch").submodule_search_locations[0])'
libtorch=$(before_deadline "$python" -c "$find_torch" 2>/dev/null) ||
    refuse "$python finds no torch; set PYTHON to a Python that has torch 2.11"
for folder in "$libtorch"/../nvidia/*/lib "$libtorch/lib"; do
    export LD_LIBRARY_PATH=$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
done

# The script keeps an earlier deadline of its own, so that it can still print its summary.
export PYTHONUNBUFFERED=1 HF_HUB_OFFLINE=1
before_deadline "$python" benches/gpu.py --checks "$TMPDIR/checks" --seconds $((kit_seconds - SECONDS - 12)) "$@"

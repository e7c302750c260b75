#!/bin/bash
# Packs all that run.sh needs into a folder, in the layout of the repository.
# Usage, from the project's root: pack.sh FOLDER CARGO_FLAGS...
# If PROGRAMS names a folder with vbsweep, vbsweep-train and checks, it packs those and needs no cargo.
set -euo pipefail
kit=$1
shift
limit_mib=40

# An earlier kit is replaced whole, so any other folder must be refused.
if [[ -e $kit/Cargo.toml || (-n $(ls -A "$kit" 2>/dev/null) && ! -e $kit/tests/gpu/run.sh) ]]; then
    echo "error: $kit holds something other than an earlier kit; name a new folder" >&2
    exit 2
fi
rm -rf "$kit"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [[ -n ${PROGRAMS:-} ]]; then
    checks=$PROGRAMS/checks
else
    checks=$(cargo test "$@" --bin vbsweep-train --no-run --message-format json-render-diagnostics |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
fi
mkdir -p "$scratch/kit/programs"
strip -o "$scratch/kit/programs/checks" "$checks"
for program in vbsweep vbsweep-train; do
    strip -o "$scratch/kit/programs/$program" "${PROGRAMS:-target/release}/$program"
done
# Every machine has gzip, and it packs these in seconds.
gzip "$scratch"/kit/programs/*
cp -r --parents benches/*.py configs/demo tests/fixtures/tiny* tests/gpu/run.sh "$scratch/kit"

size_mib=$(($(du --summarize --bytes "$scratch/kit" | cut -f1) >> 20))
if ((size_mib >= limit_mib)); then
    echo "error: the kit takes $size_mib MiB, and must stay under $limit_mib. Its largest parts:" >&2
    (cd "$scratch/kit" && du --all --apparent-size --human-readable --threshold 1M -- *) >&2
    exit 1
fi
mkdir -p "$(dirname "$kit")"
mv "$scratch/kit" "$kit"
echo "packed $kit ($size_mib MiB); on the GPU machine, run its tests/gpu/run.sh"

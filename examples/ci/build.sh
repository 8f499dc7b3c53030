#!/usr/bin/env bash
# One CI job: builds the CMake project in the current folder with what others have compiled, and shares the rest.
#
# The CI system's secrets supply OPTD_REMOTE and OPTD_REMOTE_SECRET. If it caches files instead, it sets CACHE_FILE.
set -euo pipefail

# A daemon keeps the environment that it started in, so this job gets its own.
OPTD_DIR=$(mktemp -d)
export OPTD_DIR
trap 'optd stop; rm -rf "$OPTD_DIR"' EXIT

if [[ -f ${CACHE_FILE:-} ]]; then
  optd import "$CACHE_FILE" || true
fi

cmake -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_COMPILER=clang-22 -DCMAKE_C_COMPILER_LAUNCHER=optd-cc
cmake --build build --parallel "$(nproc)"

# A cache that is slow or down is no reason to fail the job.
optd wait --uploads --timeout 5m || true
optd status
if [[ -n ${CACHE_FILE:-} ]]; then
  optd gc --size 500MB
  optd export "$CACHE_FILE"
fi

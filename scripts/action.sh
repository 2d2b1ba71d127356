#!/usr/bin/env bash
# What action.yml runs. Both checks run, so that one job shows every finding.
set -euo pipefail

environment="$RUNNER_TEMP/shape-remodeler"
remodeler="$environment/bin/remodeler"
if [ ! -x "$remodeler" ]; then
  "$PYTHON" -m venv "$environment"
  "$environment/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
fi

summary() { printf '%s\n\n' "$1" >>"$GITHUB_STEP_SUMMARY"; }

status=0
check=("$remodeler" check)
if [ "$INPUT_STRICT" = true ]; then check+=(--strict); fi
"${check[@]}" --format github -- "$INPUT_PATH" || status=$?
summary "## shape-remodeler"
# Indented, so that it is a block of code whatever a name holds.
summary "$({ "${check[@]}" -- "$INPUT_PATH" 2>&1 || true; } | sed 's/^/    /')"

base=$INPUT_AGAINST
if [[ $base =~ ^0*$ ]]; then # a new branch comes after a commit of zeros
  summary "The boundary was not compared: there is no earlier commit."
  exit "$status"
fi
if ! git rev-parse --quiet --verify --end-of-options "$base^{commit}" >/dev/null; then
  git fetch --quiet --no-tags --depth 1 --end-of-options origin "$base" && base=FETCH_HEAD
fi
compared=0
table=$("$remodeler" diff --against "$base" --format markdown -- "$INPUT_PATH") || compared=$?
echo "$table"
summary "${table:-The boundary could not be compared: see the log.}"
if [ -n "$table" ] && [ "$INPUT_ALLOW_BREAKING" = true ]; then compared=0; fi
exit $((compared > status ? compared : status))

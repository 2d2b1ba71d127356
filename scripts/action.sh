#!/usr/bin/env bash
# What action.yml runs. Each part runs, so that one job shows every finding.
set -euo pipefail

environment="$RUNNER_TEMP/shape-remodeler"
remodeler="$environment/bin/remodeler"
if [ ! -x "$remodeler" ]; then
  "$PYTHON" -m venv "$environment"
  "$environment/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
fi

summary() { printf '%s\n\n' "$1" >>"$GITHUB_STEP_SUMMARY"; }

# The runner obeys commands in the log, and a name in a registry could spell one.
errors="$RUNNER_TEMP/shape-remodeler.log"
show() {
  local token
  token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
  if [ -n "$1" ]; then printf '::stop-commands::%s\n%s\n::%s::\n' "$token" "$1" "$token"; fi
}

status=0
check=("$remodeler" check)
if [ "$INPUT_STRICT" = true ]; then check+=(--strict); fi
"${check[@]}" --format github -- "$INPUT_PATH" 2>"$errors" || status=$?
show "$(cat "$errors")"
summary "## shape-remodeler"
# Indented, so that it is a block of code whatever a name holds.
summary "$({ "${check[@]}" -- "$INPUT_PATH" 2>&1 || true; } | sed 's/^/    /')"

if [ "$INPUT_BUILD" != false ]; then
  build=("$remodeler" build --format markdown)
  case $INPUT_BUILD in
  true) ;;
  check) build+=(--check) ;;
  *) echo "::error::the input \`build\` is true, check or false" && exit 2 ;;
  esac
  wanted=("$GITHUB_ACTION_PATH${INPUT_EXTRAS:+[$INPUT_EXTRAS]}")
  if [ -n "$INPUT_REQUIREMENTS" ]; then wanted+=(--requirement "$INPUT_REQUIREMENTS"); fi
  "$environment/bin/pip" install --quiet "${wanted[@]}"
  built=0
  table=$("${build[@]}" -- "$INPUT_PATH" 2>"$errors") || built=$?
  show "$(cat "$errors")"
  show "$table"
  summary "${table:-Nothing could be built: see the log.}"
  status=$((built > status ? built : status))
fi

base=$INPUT_AGAINST
if [[ $base =~ ^0*$ ]]; then # a new branch comes after a commit of zeros
  summary "The boundary was not compared: there is no earlier commit."
  exit "$status"
fi
if ! git rev-parse --quiet --verify --end-of-options "$base^{commit}" >/dev/null; then
  fetch=(git fetch --quiet --no-tags)
  # A depth would make a full clone shallow, for every later step too.
  if [ "$(git rev-parse --is-shallow-repository)" = true ]; then fetch+=(--depth 1); fi
  "${fetch[@]}" --end-of-options origin "$base" 2>"$errors" && base=FETCH_HEAD
  show "$(cat "$errors")"
fi
compared=0
table=$("$remodeler" diff --against "$base" --format markdown -- "$INPUT_PATH" 2>"$errors") ||
  compared=$?
show "$table"
show "$(cat "$errors")"
summary "${table:-The boundary could not be compared: see the log.}"
if [ -n "$table" ] && [ "$INPUT_ALLOW_BREAKING" = true ]; then compared=0; fi
exit $((compared > status ? compared : status))

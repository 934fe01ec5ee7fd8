# shellcheck shell=bash
# Sourced by the run-*.sh scripts. `use_environment EXTRAS` installs the checkout into a virtual
# environment (.venv, or $STT_VENV) and puts that first on PATH. $PYTHON chooses the interpreter.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

use_environment() {
  local venv=${STT_VENV:-$root/.venv} python=${PYTHON:-python3} stamp extra is_current=true
  if [ ! -x "$venv/bin/pip" ]; then
    "$python" -c 'import sys; sys.exit(not (3, 10) <= sys.version_info[:2] <= (3, 13))' || {
      echo "This needs Python 3.10 to 3.13. Name one with PYTHON=/path/to/python." >&2
      exit 1
    }
    "$python" -m venv "$venv"
  fi
  # Python files are used in place, so only these call for installing again.
  stamp=$(cd "$root" && { pwd; cat VERSION constraints.txt pyproject.toml setup.py \
    native_client/*/src/* training/*/nn/backends/packed/kernels/src/*; } | cksum)
  for extra in base ${1//,/ }; do
    [ "$(cat "$venv/installed-$extra" 2>/dev/null)" = "$stamp" ] || is_current=false
  done
  if ! $is_current || ! compgen -G "$root/training/*/nn/backends/packed/kernels/_operations*" >/dev/null; then
    echo "Installing into $venv. The first time, this takes a few minutes."
    "$venv/bin/pip" install --quiet --constraint "$root/constraints.txt" \
      --editable "$root${1:+[$1]}"
    for extra in base ${1//,/ }; do echo "$stamp" >"$venv/installed-$extra"; done
  fi
  PATH="$venv/bin:$PATH"
}

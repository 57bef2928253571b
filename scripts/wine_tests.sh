#!/usr/bin/env bash
# Runs pytest with Windows builds of Python and the libraries, under Wine. Needs wine, micromamba and uv on the PATH.
set -euo pipefail
cd "$(dirname "$0")/.."
for program in wine micromamba uv; do
  command -v $program >/dev/null || { echo "$program is not installed; docs/install.md says where to get it." >&2; exit 2; }
done

folder="${NANOLOUPE_WINE:-${XDG_CACHE_HOME:-$HOME/.cache}/nanoloupe-wine}"
# Wine's own C runtime lacks functions that NumPy calls, so Microsoft's is used.
export WINEPREFIX="$folder/prefix" WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml="
export WINEPATH="Z:$folder/python;Z:$folder/python/Library/bin"

[ -e "$folder/python/python.exe" ] \
  || micromamba create --yes --quiet --prefix "$folder/python" --platform win-64 --channel conda-forge python=3.11
[ -d "$WINEPREFIX" ] || winecfg -v win10
# Wine 8 cannot load PyTorch, TensorFlow, or extensions that a recent Rust built. Tests that train networks are skipped.
uv pip install --quiet --no-python-downloads --python-version 3.11 --python-platform x86_64-pc-windows-msvc \
  --target "$folder/python/Lib/site-packages" --requirements pyproject.toml --extra test \
  --overrides <(printf '%s\n' safetensors==0.4.2) --excludes <(printf '%s\n' torch cellpose tensorflow-cpu keras)

[ -z "${NANOLOUPE_TEST_DATA:-}" ] || NANOLOUPE_TEST_DATA="Z:$(realpath "$NANOLOUPE_TEST_DATA")"
# Dask waits for ever for Windows' clock to stand still between two readings, which Wine's never does.
left_out=(tests/browser tests/test_manual.py tests/afm/test_gpu.py tests/cli/test_scheduler.py)
# Windows Python takes only pipes and consoles from Wine as its standard streams.
true | wine "$folder/python/python.exe" -m pytest "${left_out[@]/#/--ignore=}" "$@" 2>&1 | cat

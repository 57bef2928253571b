"""Check that Nanoloupe installs from the package index on each platform, alone and with all extras, with no compiler.

This asks uv, because pip resolves only for the machine that it runs on, where local wheels can hide a conflict.
"""

import os
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[1]
UV = find_uv_bin()
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
# uv's name for each, and the version of macOS.
PLATFORMS = {
    "Linux x86-64": ("x86_64-manylinux_2_28", ""),
    "Linux ARM": ("aarch64-manylinux_2_28", ""),
    "Windows": ("x86_64-pc-windows-msvc", ""),
    "Apple silicon": ("aarch64-apple-darwin", "14.0"),
    "Apple silicon, macOS 13": ("aarch64-apple-darwin", "13.0"),
    "Intel Mac": ("x86_64-apple-darwin", "13.0"),
}
UNSUPPORTED = {("Intel Mac", "3.14")}  # Numba has no wheel
PURE_PYTHON_SOURCES = ("mdanalysistests",)  # published without a wheel
METHOD_LIBRARIES = ("torch", "cellpose", "tensorflow", "pystackreg")


class ResolutionError(Exception):
    pass


def resolve(requirements: list[str], platform: str, python: str, *options: str) -> dict[str, str]:
    """The version of each package that would be installed."""
    target, macos = PLATFORMS[platform]
    command = [UV, "pip", "compile", "-", "--quiet", "--no-header", "--no-annotate", "--no-python-downloads"]
    finished = subprocess.run(
        [*command, "--python-platform", target, "--python-version", python, *options],
        input="\n".join(requirements),
        env={**os.environ, "MACOSX_DEPLOYMENT_TARGET": macos} if macos else None,
        capture_output=True,
        encoding="utf-8",
    )
    if finished.returncode:
        raise ResolutionError(finished.stderr.strip())
    return dict(line.split("==") for line in finished.stdout.split())


def resolve_to_wheels(requirements: list[str], platform: str, python: str) -> dict[str, str]:
    """Like pip, take the newest versions whether they have wheels or not, and only then insist on the wheels."""
    versions = resolve(requirements, platform, python)
    pins = [f"{name}=={version}" for name, version in versions.items() if name not in PURE_PYTHON_SOURCES]
    resolve(pins, platform, python, "--no-deps", "--only-binary", ":all:")
    return versions


def check(platform: str, python: str) -> tuple[bool, str]:
    """Whether all is well, and a line that says what is missing there, or what is wrong."""
    needed = (ROOT / "requirements.txt").read_text("utf-8").splitlines()
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    try:
        alone = resolve_to_wheels(needed, platform, python)
        whole = resolve_to_wheels([*needed, *(each for extra in extras.values() for each in extra)], platform, python)
    except ResolutionError as error:
        return False, str(error)
    if alone.get("torch") != whole.get("torch"):  # pip would download each release on its way back
        return False, f"an extra forces torch from {alone['torch']} back to {whole['torch']}"
    missing = [name for name in METHOD_LIBRARIES if name not in alone and f"{name}-cpu" not in alone]
    return True, f"installs without {', '.join(missing)}" if missing else "installs"


def main() -> int:
    cases, failures = [case for case in product(PLATFORMS, PYTHONS) if case not in UNSUPPORTED], 0
    with ThreadPoolExecutor(3) as pool:
        for (platform, python), (passed, line) in zip(cases, pool.map(lambda case: check(*case), cases), strict=True):
            print(f"{platform}, Python {python}: {line if passed else f'FAILS: {line}'}", flush=True)
            failures += not passed
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())

"""Install Nanoloupe into .venv, on any platform: `python scripts/install.py [EXTRA ...]`."""

import platform
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON = Path(".venv/Scripts/python.exe" if sys.platform == "win32" else ".venv/bin/python")
OLDEST_PYTHON = (3, 11)


def main(extras: "list[str]") -> None:  # quoted, so that an old Python gets as far as the message
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"Nanoloupe needs Python 3.11 or later, and {sys.executable} is {sys.version.split()[0]}.")
    if (sys.platform, platform.machine()) == ("darwin", "x86_64") and sys.version_info >= (3, 14):
        sys.exit("On Intel Macs, Nanoloupe needs Python 3.11 to 3.13, for example: make run PYTHON=python3.13")
    python = ROOT / PYTHON
    project = f".[{','.join(extras)}]" if extras else "."
    steps = [] if any(python.parent.glob("pip*")) else [[sys.executable, "-m", "venv", ".venv"]]
    # An older release with a wheel is better than a newer one that needs a compiler.
    steps.append([python, "-m", "pip", "install", "--prefer-binary", "--editable", project])
    steps.append([python, "-m", "compileall", "-q", "engine", "pages"])  # pip leaves that out when it is editable
    steps.append([python, "-m", "scripts.precompile"])
    for step in steps:
        if status := subprocess.call(step, cwd=ROOT):
            sys.exit(status)
    print(f"Installed. The command is {PYTHON.with_name('nanoloupe')}")


if __name__ == "__main__":
    main(sys.argv[1:])

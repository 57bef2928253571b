"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import re
import shlex
import shutil
from pathlib import Path

import MDAnalysis
import pytest

import engine.afm
import engine.smlm
from engine.cli import COMMANDS
from engine.paths import APP_FOLDER

DOCUMENTS = {
    path.relative_to(APP_FOLDER).as_posix(): path.read_text(encoding="utf-8")
    for pattern in ("*.md", "docs/**/*.md", "assets/*.md")
    for path in sorted(APP_FOLDER.glob(pattern))
}
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
WITH_EXAMPLES = [name for name, text in DOCUMENTS.items() if EXAMPLE.search(text)]


def commands_in(block):
    for line in block.replace("\\\n", " ").splitlines():
        if words := shlex.split(line, comments=True):
            assert words[0] == "nanoloupe", f"only our own commands can be run: {line}"
            yield [name for word in words[1:] for name in (sorted(Path().glob(word)) if "*" in word else [word])]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_examples_run(name, nanoloupe, inputs, tmp_path, monkeypatch, request):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))
    examples = EXAMPLE.findall(DOCUMENTS[name])
    if any("annexin.mat" in block for _, block in examples):
        shutil.copy(request.getfixturevalue("data") / "afm/stacks/annexin_v_hsafm.mat", "annexin.mat")
    if any("open.pdb" in block for _, block in examples):
        enzyme = MDAnalysis.Universe("system.gro", "run.xtc")
        enzyme.atoms.write("open.pdb", frames=[-1])
    names = {}
    for language, block in examples:
        if language == "python":
            exec(compile(block, name, "exec"), names)
        for words in commands_in(block) if language == "sh" else ():
            finished = nanoloupe(*words)
            assert finished.status == 0, f"{words}: {finished.err}"


@pytest.mark.parametrize("name", DOCUMENTS)
def test_links_lead_somewhere(name):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", DOCUMENTS[name]):
        path = (APP_FOLDER / name).parent / target if target else APP_FOLDER / name
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_reference_names_every_command_and_public_name():
    reference = DOCUMENTS["docs/reference.md"]
    assert [name for name in COMMANDS if f"`{name}" not in reference] == []
    assert [name for name in (*engine.afm.__all__, *engine.smlm.__all__) if f"`{name}" not in reference] == []

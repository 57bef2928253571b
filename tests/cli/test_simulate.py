import numpy as np
import pytest

from engine.afm import Tip, read_stack
from engine.afm.examples import EXAMPLES
from engine.afm.simulation import Imaging, simulate
from engine.afm.structures import Preparation, load_specimen
from engine.errors import InputError

FILES = EXAMPLES["yiip"].files


@pytest.mark.parametrize(
    "options, preparation, imaging, code",
    [
        ("", Preparation(), Imaging(), "AB-20-4"),
        (
            "--tip-radius 0.5 --half-angle 10 --pixel 0.25 --noise 0.1 --jitter 0.2 --seed 3 --frames 2 --unaligned "
            "--side cytoplasmic --cytoplasm bottom --include lipids",
            Preparation("cytoplasmic", "bottom", include=("lipids",), aligned=False, frames=2, seed=3),
            Imaging(Tip(0.5, 10), 0.25, 0.1, 0.2, 3),
            "UC-5-2.5",
        ),
        (
            "--lay-flat --rotate 0 0 30 --thermal --frames 12 --motion 0.2",
            Preparation(support="flat", lay_flat=True, rotation_deg=(0, 0, 30), thermal=True, frames=12, motion_nm=0.2),
            Imaging(),
            "AT-20-4",
        ),
        (
            "--membrane-z 9 --membrane-thickness 3 --side top",
            Preparation("top", support="membrane", membrane_z_nm=9, membrane_thickness_nm=3),
            Imaging(),
            "AT-20-4",
        ),
    ],
)
def test_the_command_gives_what_python_gives(nanoloupe, tmp_path, options, preparation, imaging, code):
    finished = nanoloupe("simulate", *FILES, "-o", tmp_path / "out.tif", *options.split())
    stack, expected = read_stack(tmp_path / "out.tif"), simulate(load_specimen(FILES, preparation), imaging)
    assert finished.status == 0 and code in finished.out and stack.settings["code"] == code
    assert stack.pixel_nm == imaging.pixel_nm
    np.testing.assert_array_equal(stack.heights, expected.heights)


@pytest.mark.parametrize(
    "options, message",
    [
        ("--side top --frames 1", "nothing protrudes from the membrane on the top side"),
        ("--side periplasmic", "give it with --cytoplasm (top, bottom)"),
        ("--tip-radius -1", "The tip radius"),
        ("--noise 5000", "The noise must be from 0 to 100 nm"),
        ("--pixel 0.001", "over the limit"),
        ("--thermal --frames 2000000", "over the limit"),
    ],
)
def test_settings_that_cannot_work_get_one_line(nanoloupe, tmp_path, options, message):
    finished = nanoloupe("simulate", *FILES, "-o", tmp_path / "out.tif", *options.split())
    assert finished.status == 2 and message in finished.err and finished.err.count("\n") == 1
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "option",
    [
        "--pixel",
        "--noise",
        "--jitter",
        "--tip-radius",
        "--half-angle",
        "--motion",
        "--membrane-z",
        "--membrane-thickness",
        "--frames",
        "--seed",
    ],
)
def test_absurd_values_are_refused(nanoloupe, tmp_path, option):
    tiny = () if option in ("--noise", "--jitter", "--membrane-z") else ("1e-300",)
    for value in ("1e40", "9" * 400, "nan", "-inf", *tiny):
        finished = nanoloupe("simulate", *FILES, "-o", tmp_path / "out.tif", f"{option}={value}")
        assert finished.status == 2 and "Traceback" not in finished.err and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "settings, name",
    [(Imaging, name) for name in ("pixel_nm", "noise_nm", "jitter_nm", "seed")]
    + [(Preparation, name) for name in ("membrane_z_nm", "membrane_thickness_nm", "frames", "motion_nm", "seed")],
)
@pytest.mark.parametrize("value", [1e40, -1e40, 10**400, np.nan], ids=["1e40", "-1e40", "1e400", "nan"])
def test_the_settings_refuse_them_in_python_too(settings, name, value):
    with pytest.raises(InputError, match="must"):
        settings(**{name: value})

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from engine.errors import InputError
from engine.history import History, Origin
from engine.storing.files import from_record, to_record
from engine.storing.stamping import stamped

MOVIE = History.start(Origin("annexin.asd", "a1"), {"pixel_nm": 0.4})
STRUCTURE = History.start(Origin("1a8a.pdb", "b2", simulated=True))
FIT = History.of("fit", [MOVIE.then("picked", {"size_nm": (1, 2)}, crops=np.int64(7)), STRUCTURE], notes=["<Å>"])


def test_a_history_comes_back_whole_from_a_file():
    assert History.from_record(from_record(to_record({"history": FIT}))["history"]) == FIT
    with pytest.raises(InputError, match="inputs"):
        History.from_record({"step": "fit", "inputs": 3})


def test_it_names_its_origins_and_steps():
    assert [origin.name for origin in FIT.origins] == ["annexin.asd", "1a8a.pdb"]
    assert (FIT.caption, FIT.simulated) == ("read → picked → fit", False)
    assert FIT.last("picked").outcome == {"crops": 7}
    assert FIT.file_name(".fit.pdb") == "annexin.fit.pdb"
    assert History.start(Origin("mica.003", "c")).file_name(".tif") == "mica.003.tif"


def test_the_key_follows_content_and_settings_but_not_names():
    renamed = History.start(Origin("other.asd", "a1"), {"pixel_nm": 0.4})
    others = History.start(Origin("annexin.asd", "a2"), {"pixel_nm": 0.4}), History.start(MOVIE.origin, {"pixel_nm": 1})
    assert renamed.then("picked").key == MOVIE.then("picked").key
    assert len({history.then("picked").key for history in (MOVIE, *others)}) == 3


def picture(kind):
    Image.fromarray(np.arange(12, dtype=np.uint8).reshape(3, 4)).save(stream := io.BytesIO(), kind)
    return stream.getvalue()


@pytest.mark.parametrize(("kind", "place"), [("png", "History"), ("gif", "comment")])
def test_a_stamped_picture_is_the_same_picture_with_its_history(kind, place):
    image = Image.open(io.BytesIO(stamped(picture(kind), f"a.{kind}", FIT)))
    assert np.array_equal(image.convert("L"), np.arange(12).reshape(3, 4))
    assert History.from_record(json.loads(image.info[place])["history"]) == FIT


def test_a_stamped_table_keeps_its_rows_and_columns():
    table = pd.read_csv(io.BytesIO(stamped(b'a,b\n1,"x,\ny"\n2,z\n', "t.csv", FIT)))
    assert table[["a", "b"]].to_dict("list") == {"a": [1, 2], "b": ["x,\ny", "z"]}
    assert History.from_record(json.loads(table.history[0].removeprefix("json:"))["history"]) == FIT


def test_a_stamped_archive_gains_one_file():
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", "a")
    with zipfile.ZipFile(io.BytesIO(stamped(stream.getvalue(), "a.zip", FIT))) as archive:
        assert archive.namelist() == ["a.txt", "history.json"]
        assert History.from_record(json.loads(archive.read("history.json"))["history"]) == FIT

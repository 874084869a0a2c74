import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from entscene.features import schema
from entscene.features.errors import InputError
from entscene.features.table import read_table
from entscene.features.tracklets import read_tracklets

CLEAN = "start,end,entity,f0,f1\n0.5,1.125,José,0.25,-1.5\n1.125,62.5,NA,2.5,1e-3\n63,3700.25,007,3,4.125\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN.encode(),
    "semicolons": CLEAN.replace(",", ";").encode(),
    "decimal commas": GERMAN.encode(),
    "thousands": GERMAN.replace("3700", "3.700").encode(),
    "tabs and decimal commas": GERMAN.replace(";", "\t").encode(),
    "quoted decimal commas": "".join(f'"{line}"\n' for line in GERMAN.split()).replace(";", '","').encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "carriage returns": CLEAN.replace("\n", "\r").encode(),
    "title rows": f"Who speaks, and when\nVideo,Pilot,,,\n\n{CLEAN}".encode(),
    "separator line": f"sep=;\n{GERMAN}".encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n  \n").encode(),
    "headers": CLEAN.replace("start,end,entity,f0,f1", " Start ,END,Entity,F0, F1").encode(),
    "spaces": CLEAN.replace(",", ", ").replace("José", '"José"').encode(),
    "trailing separators": CLEAN.replace("\n", ",\n").replace("f1,", "f1").encode(),
    "total row": f"{CLEAN}Total,3763.875,,5.75,2.626\n".encode(),
    "timecodes": CLEAN.replace("62.5", "1:02.5").replace("3700.25", '"01:01:40,250"').encode(),
    "features from one": CLEAN.replace("f0,f1", "f1,f2").encode(),
}


def saved(tmp_path, content, name="table.csv"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("how", SAVED)
def test_csv_as_people_save_it(tmp_path, how):
    table = read_table(saved(tmp_path, SAVED[how]))
    assert list(table.frame) == ["start", "end", "entity"]
    assert table.seconds("start").tolist() == [0.5, 1.125, 63]
    assert table.seconds("end").tolist() == [1.125, 62.5, 3700.25]
    assert table.text("entity").tolist() == ["José", "NA", "007"]
    assert table.block("features").tolist() == [[0.25, -1.5], [2.5, 0.001], [3, 4.125]]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_lone_accent_late_in_a_long_file(tmp_path, encoding):
    text = "entity,start\n" + "ann,1.5\n" * 5000 + "Zoë Müller,2\n" + "ann,3\n" * 777
    assert read_table(saved(tmp_path, text.encode(encoding))).text("entity")[5000] == "Zoë Müller"


def test_other_columns_are_carried_through(tmp_path):
    text = (
        'entity,Take No,code,note,weight,ids,start\nNone,1,007,NA,NA,"1,2",5.054\n1,,12,x,0.5,"3,4",6.174\n'
    )
    frame = read_table(saved(tmp_path, text.replace("0.5", "5"))).frame
    assert frame["entity"].tolist() == ["None", "1"]
    assert frame["Take No"].tolist() == [1, pd.NA]
    assert frame["code"].tolist() == ["007", "12"]
    assert frame["note"].tolist() == ["NA", "x"]
    assert frame["weight"].tolist() == [pd.NA, 5]
    assert frame["ids"].tolist() == ["1,2", "3,4"]
    assert frame["start"].tolist() == [5.054, 6.174]


def test_one_column_tells_empty_values_from_empty_rows(tmp_path):
    table = read_table(saved(tmp_path, 'entity\nann lee\n\n""\nbob\n'))
    assert table.text("entity").fillna("?").tolist() == ["ann lee", "?", "bob"]


@given(st.integers(1, 4), st.integers(1, 30), st.integers(0, 99))
def test_every_form_of_a_block_gives_the_same_array(tmp_path_factory, rows, width, seed):
    folder = tmp_path_factory.mktemp("blocks")
    block = np.random.default_rng(seed).integers(-999, 999, (rows, width)) / 8
    lists = pd.DataFrame({"features": block.tolist(), "shot": 0})
    arrays = pd.DataFrame({"features": list(block), "shot": 0})
    wide = pd.DataFrame(block).add_prefix("f").iloc[:, ::-1]
    lists.to_csv(folder / "lists.csv")
    arrays.to_csv(folder / "printed.csv")
    wide.to_csv(folder / "wide.csv", index=False)
    lists.to_parquet(folder / "lists.parquet")
    wide.to_parquet(folder / "wide.parquet")
    np.savez(folder / "named.npz", features=block, fps=25)
    np.savez(folder / "bare.npz", block)
    np.save(folder / "bare.npy", block)
    for source in [block, lists, arrays, wide, {"features": block}, pd.DataFrame(block), *folder.iterdir()]:
        np.testing.assert_array_equal(read_table(source).block("features"), block, err_msg=str(source))


@pytest.mark.parametrize(
    "text",
    [
        'entity,line\nann,"start, end, video, shot"\nsum,"and\nstart,end,shot"\n',
        "entity;line\nann;well, start, end, video, shot\nsum;up\n",
    ],
)
def test_dialogue_is_not_taken_for_a_header_or_a_total(tmp_path, text):
    assert read_table(saved(tmp_path, text)).text("entity").tolist() == ["ann", "sum"]


def test_ids_and_units_as_people_write_them(tmp_path):
    text = "entity,shot,track,Start (s),End Time (seconds)\na,1.10,-1,3,4\nb,1.1,-1,1,2\n"
    found = read_tracklets(saved(tmp_path, text))
    assert found.order.tolist() == [1, 0]
    assert found.gap.tolist() == [0, 1]
    assert not found.same_track.any()


def test_what_is_not_a_block_is_left_alone(tmp_path):
    assert read_table(pd.DataFrame({"ids": [["007"], ["8"]]})).frame["ids"].tolist() == [["007"], ["8"]]
    np.savez(tmp_path / "a.npz", entity=["a"], faces=np.zeros((1, 64, 64, 3), np.uint8))
    assert list(read_table(tmp_path / "a.npz").frame) == ["entity"]


def test_column_mapping(tmp_path):
    path = saved(tmp_path, "Title\nSpeaker;entity;emb_0;emb_1\n01;x;1,5;2\n")
    table = read_table(path, columns={"entity": "speaker", "features": "emb"})
    assert table.frame.to_dict("list") == {"entity": ["01"], "entity_input": ["x"]}
    assert table.block("features").tolist() == [[1.5, 2]]
    with pytest.raises(InputError, match=r"no column 'who'.*Speaker"):
        read_table(path, columns={"entity": "who"})


def test_rttm(tmp_path):
    text = ";; turns\nSPEAKER a 1 0.1 0.2 <NA> <NA> ann <NA> <NA>\nSPEAKER a 1 2 1.5 <NA> <NA> spk1 <NA>\n"
    frame = read_table(saved(tmp_path, text, "a.rttm")).frame
    assert frame.to_numpy().tolist() == [["a", 0.1, 0.3, "ann"], ["a", 2, 3.5, "spk1"]]
    both = [tmp_path / "a.rttm", saved(tmp_path, text.replace(" a ", " b "), "b.rttm")]
    assert read_tracklets(both).label_names == ("a/spk1", "ann", "b/spk1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("entity,start\n", "no rows"),
        ("entity,start", "no rows"),
        ("Title\nf0,f1\n1,2\n\n3,nan\n", r"line 5: 'features' is empty, NaN or infinite at position 1"),
        ("f0,f1\n1,2\n3,inf\n", r"line 3: 'f1' is infinite"),
        ("f0,f1\n1,2\n3,oops\n", r"line 3: 'f1' is 'oops'"),
        ("f0,f2\n1,2\n", "where f1 should"),
        ('features\n"[1, 2]"\n"[1, 2]"\n"[1]"\n', "line 4: 'features' has 1 values"),
        ('features\n"[1. 2. ... 3.]"\n', "cut short when printed"),
        ("entity,start,end\na,2,1\n", "line 2: 'end' is before 'start'"),
        ("entity,start,end\na,,1\n", "line 2: 'start' is empty"),
        ("entity,start,end\na,00:00:01:12,3\n", "counts frames"),
        ('entity,start,end\na,"1,234","2,345"\n', "decimals or thousands"),
        ("entity,start,end\na,1,2\nLee, Ann,3,4\n", "line 3: 4 values under a header of 3"),
        ('entity,start,end\n"a,1,2\nb,3,4\n', "line 2"),
        ('start,end,entity\n1,2,"a\n3,4,b\n', "line 2.*quote"),
        ("entity,Entity\na,b\n", "two columns called 'entity'"),
        ("speaker,time\na,1\n", "--column entity="),
        ("frame,x1,y1,x2,y2,f0\n1,2,3,4,5,6\n", "entscene tracklets"),
        ("video,entity\na,x\n,y\n", "line 3: 'video' is empty"),
        ("entity,shot\nx,1\ny,\n", "line 3: 'shot' is empty"),
        ("entity,context_a\nx,\ny,\n", "line 3: 'context_a' is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x81", "not a table"),
    ],
)
def test_errors_name_the_file_the_place_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as error:
        read_tracklets(saved(tmp_path, text))
    assert "table.csv" in str(error.value)


@pytest.mark.parametrize("name", ["a.npz", "a.npy", "a.parquet", "a.xlsx", "a.pkl", "a.mp4"])
def test_files_of_the_wrong_kind(tmp_path, name):
    with pytest.raises(InputError, match=name):
        read_table(saved(tmp_path, b"PK\x03\x04 cut short", name))
    with pytest.raises(InputError, match="no such file"):
        read_table(tmp_path / f"absent-{name}")


def test_pickles_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", entity=np.array(["a", None]))
    with pytest.raises(InputError, match="'entity' holds pickled"):
        read_table(tmp_path / "a.npz")


@pytest.mark.parametrize(("shape", "message"), [((1_000_001, 2), "1,000,000 rows"), ((2, 4097), "4,096")])
def test_npz_is_refused_by_its_header_alone(tmp_path, shape, message):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("features.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": shape})
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "a.npz")


def test_limits_in_other_formats(tmp_path, monkeypatch):
    monkeypatch.setattr(schema, "MAX_ROWS", 5)
    monkeypatch.setattr(schema, "MAX_FEATURES", 3)
    for shape in [(5, 3), (6, 3), (500, 3), (5, 4)]:
        for frame in (
            pd.DataFrame(np.ones(shape)).add_prefix("f"),
            pd.DataFrame({"features": [*np.ones(shape)]}),
        ):
            frame.to_csv(tmp_path / "a.csv", index=False)
            frame.to_parquet(tmp_path / "a.parquet")
            for source in (frame, tmp_path / "a.csv", tmp_path / "a.parquet"):
                if shape == (5, 3):
                    assert read_table(source).block("features").shape == shape
                else:
                    with pytest.raises(InputError, match="limit"):
                        read_table(source)

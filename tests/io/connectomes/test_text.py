import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nimiss.errors import InputError
from nimiss.io.connectomes.cells import NUMBER, TEXT, read_cells
from tests.io.connectomes.studies import load, make_study

STUDY = make_study()
FRAME = pd.DataFrame(STUDY.matrices(1)[3, 1], STUDY.nodes, STUDY.nodes)
PLAIN = {"header": False, "index": False}


@given(st.lists(st.floats(width=32), min_size=1), st.sampled_from(["{!r}", "{:.18e}", "{:+.9E}", "{:.60f}"]))
def test_numbers_are_read_as_python_reads_them(numbers, style):
    texts = [style.format(number) for number in numbers]
    cells = read_cells(("\t".join(texts) + "\n").encode(), "\t")
    assert (cells.kinds == NUMBER).all()
    np.testing.assert_array_equal(cells.values, np.array([float(text) for text in texts], np.float32))


@pytest.mark.parametrize("word", ["1.2.3", "1e", "-", "e5", "0.5x", "1 2", "--1", "nano", "1nan", "1,234.5"])
def test_what_is_nearly_a_number_is_text(word):
    assert read_cells(f"1;{word};2\n".encode(), ";").kinds.tolist() == [NUMBER, TEXT, NUMBER]


@given(st.text('0123456789.,;-+e \t\r\n"naif#é', max_size=120))
def test_any_text_gives_connectomes_or_a_message(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_bytes(text.encode())
    with contextlib.suppress(InputError):
        assert load(path)[0].edges.ndim == 3


@pytest.mark.parametrize(
    "data",
    [
        FRAME.to_csv(sep=" ", na_rep="NA", index_label=False, quoting=2).encode(),  # R's write.table
        FRAME.to_csv(index=False).encode("utf-8-sig"),
        FRAME.to_csv(sep="\t", **PLAIN).encode("utf-16"),
        FRAME.to_csv(decimal=",", **PLAIN).encode(),  # decimal commas in quotes
        FRAME.to_csv(lineterminator="\r", **PLAIN).encode(),
        FRAME.to_csv(lineterminator="\n", **PLAIN).replace("\n", ",\n").encode(),
        FRAME.to_csv(**PLAIN).replace("-", "−").rstrip().encode(),
        FRAME.set_axis(range(2001, 2013)).set_axis(range(2001, 2013), axis=1).to_csv().encode(),
        ("# 12 ROIs, Fisher z\n\n" + FRAME.to_string(float_format="{:.9f}".format, **PLAIN) + "\n\n").encode(),
        ("Title" + "," * 12 + "\n" + "," * 12 + "\n" + FRAME.to_csv() + "," * 12 + "\n").encode(),
    ],
    ids=range(10),
)
def test_a_matrix_as_programs_and_people_save_it(data, tmp_path):
    (tmp_path / "m.txt").write_bytes(data)
    np.testing.assert_allclose(load(tmp_path / "m.txt")[0].edges[0, 0], STUDY.edges[3, 1], atol=1e-7)


@pytest.mark.parametrize("ids", [STUDY.subjects, [f"s{n}" for n in range(30)], list(range(900, 870, -1))])
def test_rows_of_edges_keep_their_ids(ids, tmp_path):
    edges = pd.DataFrame(STUDY.edges[:, 0], pd.Index(ids, name="subject")).add_prefix("e")
    edges.to_csv(tmp_path / "m.csv")
    connectomes, _ = load(tmp_path / "m.csv")
    assert connectomes.subjects == tuple(map(str, ids))
    np.testing.assert_array_equal(connectomes.edges, STUDY.edges[:, :1])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text.replace("\n", "\nsee notes", 1), "row 2, column 1, holds 'see notes"),
        (lambda text: text[:-60], "row 12, has .* cells where other rows have 12"),
        (lambda text: "a,b,c\n", "holds no rows of numbers"),
    ],
)
def test_a_faulty_matrix_is_explained(spoil, message, tmp_path):
    (tmp_path / "m.csv").write_text(spoil(FRAME.to_csv(**PLAIN)))
    with pytest.raises(InputError, match=message):
        load(tmp_path / "m.csv")


def test_slim_matrices_as_their_authors_saved_them(real_data):
    native, _ = load(str(real_data / "native" / "slim_matrices" / "{subject}_s{task}_d160_GSR.txt"))
    assert native.present.tolist() == [[True, True], [True, False]]
    with np.load(real_data / "slim" / "connectomes.npz") as prepared:
        rows = [prepared["subject"].tolist().index(subject) for subject in native.subjects]
        np.testing.assert_allclose(native.edges, prepared["edges"][rows, :2], rtol=1e-3, atol=1e-6)

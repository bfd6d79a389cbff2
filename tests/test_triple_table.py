"""The table of triples, and missing values, with pandas and Polars."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.python_api_fixtures import BUNDLE, FACTS, TEXT, TEXT_WITHOUT_FACTS
from triplefx import Extractor, TfxError

TEXTS = [TEXT_WITHOUT_FACTS, TEXT, "", TEXT]
CONTAINERS = [list, iter, np.array, pd.Series, pl.Series]
MISSING_VALUE_COLUMNS = {
    "list with None": [TEXT, None],
    "list with NaN": [TEXT, float("nan")],
    "pandas str": pd.Series([TEXT, None]),
    "pandas object": pd.Series([TEXT, None], dtype=object),
    "pandas NA": pd.Series([TEXT, pd.NA], dtype="string"),
    "pandas category": pd.Series([TEXT, None], dtype="category"),
    "Polars": pl.Series([TEXT, None]),
}


@pytest.fixture(scope="module")
def extractor():
    with Extractor.load(BUNDLE, threads=1) as extractor:
        yield extractor


@pytest.mark.parametrize("container", CONTAINERS)
def test_each_library_takes_the_table(extractor, container):
    table = extractor.extract_table(container(TEXTS))
    records = pl.DataFrame(table).to_dicts()
    assert pd.DataFrame(table).to_dict("records") == pa.table(table).to_pylist() == records
    assert [(r["row"], r["subject"], r["relation"], r["object"]) for r in records] == [
        (row, *fact) for row in (1, 3) for fact in FACTS
    ]
    assert records[0] == {
        "row": 1,
        "subject": "Tom Venn",
        "relation": "born_in",
        "object": "Ghent",
        "score": pytest.approx(extractor.extract(TEXT)[0].score, abs=0.01),
        "subject_text": "Tom Venn",
        "subject_type": "PER",
        "subject_start": 0,
        "subject_end": 8,
        "object_text": "Ghent",
        "object_type": "LOC",
        "object_start": 18,
        "object_end": 23,
        "page": None,
        "position": 1,
    }


@pytest.mark.parametrize(
    "index",
    [
        [3, 2, 1, 0],
        list("abcd"),
        pd.date_range("2020-01-01", periods=4, tz="UTC"),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
    ],
)
def test_the_row_of_a_pandas_series_is_its_index_label(extractor, index):
    series = pd.Series(TEXTS, index)
    table = pd.DataFrame(extractor.extract_table(series))
    assert series.loc[table["row"]].tolist() == [TEXT] * 4
    assert table["position"].tolist() == [1, 1, 3, 3]


def test_a_table_without_triples_has_the_same_schema(extractor):
    empty, full = (pl.DataFrame(extractor.extract_table(texts)) for texts in ([], TEXTS))
    assert empty.is_empty() and empty.columns == full.columns
    assert empty.drop("page").schema == full.drop("page").schema
    assert pl.concat([empty, full]).height == 4


def test_one_text_and_per_call_options(extractor):
    assert extractor.extract_table(TEXT, relations=["born_in"])["object"] == ["Ghent"]
    assert len(extractor.extract_table(TEXT, threshold=1)["object"]) == 0


@pytest.mark.parametrize("method", ["extract", "extract_table"])
@pytest.mark.parametrize("kind", MISSING_VALUE_COLUMNS)
def test_a_missing_value_names_its_row(extractor, method, kind):
    with pytest.raises(TfxError, match=r"row 1 .*Replace a missing value"):
        getattr(extractor, method)(MISSING_VALUE_COLUMNS[kind])


@pytest.mark.parametrize("method", ["extract", "extract_table"])
@pytest.mark.parametrize(("index", "label"), [([40, 17], "17"), (["a", "b"], "'b'")])
def test_a_missing_value_names_its_pandas_label(extractor, method, index, label):
    with pytest.raises(TfxError, match=rf"row {label} \(position 1, from 0\)"):
        getattr(extractor, method)(pd.Series([TEXT, None], index))


@pytest.mark.parametrize("library", [pd, pl])
def test_a_whole_data_frame_is_refused(extractor, library):
    with pytest.raises(TfxError, match="text field or column"):
        extractor.extract_table(library.DataFrame({"text": TEXTS}))

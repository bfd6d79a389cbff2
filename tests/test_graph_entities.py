"""Which names `tfx graph` merges into one node."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.graph_support import build_graph, create_record
from triplefx.graph.acronyms import find_parenthesized_definitions
from triplefx.graph.names import compute_name_key, normalize_name


def create_mention(text, context="", relation="visited", **span):
    return create_record(f"{text} saw Faro. {context}", ({"text": text, **span}, relation, "Faro"))


def build_nodes(tfx, records, *options):
    """Return {name: sorted aliases}."""
    nodes, _ = build_graph(tfx, records, *options, output="graph.graphml")
    return {name: aliases for name, (_, aliases) in nodes.items() if name != "Faro"}


@pytest.mark.parametrize(
    "names",
    [
        ("Kenji Mori", "Kenji\nMori", " Kenji\u00a0 Mori", "KENJI MORI", "Ｋｅｎｊｉ Mori"),
        ("Zoë O'Neil", "Zoe\u0308 O’Neil", "Zo\u00adë O'Neil"),
        ("Harbour Board", "the Harbour Board", "The\nHarbour Board", "a Harbour Board"),
        ("UN", "U.N.", "U.N", "U.N..", "the UN", "The U.N."),
        ("George W. Ilk", "George W Ilk"),
        ("Ember Inc.", "Ember Inc"),
    ],
)
def test_spelling_variants_share_a_key(names):
    assert len(set(map(compute_name_key, names))) == 1


@pytest.mark.parametrize(
    "names",
    [
        ("The Who", "WHO"),
        ("An Lushan", "Lushan"),
        ("A. Sato", "Sato", "B. Sato"),
        ("Theodore", "odore"),
        ("2.5", "25"),
        ("x.org", "xorg"),
        ("C++", "C#", "C"),
        ("The", "A", ""),
    ],
)
def test_different_names_have_different_keys(names):
    assert len(set(map(compute_name_key, names))) == len(names)


@given(st.text("Tthe Aan.\n\u00a0\u00ad\u0308ﬁＴ’"))
def test_a_node_name_has_the_key_of_the_name_it_was_normalized_from(name):
    assert compute_name_key(normalize_name(name)) == compute_name_key(name)


def test_a_node_has_its_most_frequent_name_and_type(tfx):
    spans = [("Kenji\nMori", "PER"), ("Kenji  Mori", "PER"), ("KENJI MORI", "ORG")]
    records = [create_mention(text, type=entity_type) for text, entity_type in spans]
    nodes, edges = build_graph(tfx, records)
    assert nodes["Kenji Mori"] == ("PER", ["KENJI MORI"])
    assert edges["Kenji Mori", "visited", "Faro"]["count"] == 3
    assert build_graph(tfx, records, "--normalize") == (nodes, edges)
    assert set(build_nodes(tfx, records, "--no-normalize")) == {text for text, _ in spans}


def test_people_are_not_merged_on_a_surname(tfx):
    records = [
        create_mention("Mori", name="Kenji Mori", type="PER"),
        create_mention("Mori", name="Aiko Mori", type="PER"),
        create_mention("Kenji Mori", type="PER"),
        create_mention("Mori", type="PER"),
    ]
    assert build_nodes(tfx, records) == {"Kenji Mori": ["Mori"], "Aiko Mori": ["Mori"], "Mori": []}


def test_countries_are_merged_only_as_locations(tfx):
    names = ["U.S.", "USA", "the United States", "America", "American", "French"]
    records = [create_mention(name, type="LOC") for name in names] + [
        create_mention("French", relation="official language", type="LOC"),
        create_mention("America", type="PER"),
    ]
    assert build_nodes(tfx, records) == {
        "United States": sorted(names[:5]),
        "France": ["French"],
        "French": [],
        "America": [],
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("He joined the Harbour Rail Board (HRB).", "Harbour Rail Board"),
        ("The Old Board of Harbour\nRail (B.H.R.) met.", "Board of Harbour Rail"),
        ("The Ministry of Rail (MOR) met.", "Ministry of Rail"),
        ("It was Harbour Rail's (HR) plan.", "Harbour Rail"),
        ("He saw the Harbour. Rail Board (HRB) met.", None),
        ("Ember Holdings (NYSE) fell.", None),
        ("(HRB)", None),
    ],
)
def test_parenthesized_definitions(text, expected):
    assert [name for _, name in find_parenthesized_definitions(text)] == [expected] * bool(expected)


def test_an_acronym_that_one_record_defines_is_merged_in_all(tfx):
    records = [
        create_mention("the M.A.R.S."),
        create_mention("MARS"),
        create_mention("Marine Air Rescue Service", "The Marine Air Rescue Service (MARS) grew."),
        create_mention("Mars"),
        create_record("Norvale Rail left NR.", ("Norvale Rail", "left", "NR")),
        create_mention("NR"),
    ]
    assert build_nodes(tfx, records) == {
        "Marine Air Rescue Service": ["MARS", "the M.A.R.S."],
        "Mars": [],
        "Norvale Rail": ["NR"],
    }


def test_an_ambiguous_acronym_is_merged_only_where_it_is_defined(tfx):
    records = [
        create_mention("HRB", "Harbour Rail Board (HRB) grew."),
        create_mention("HRB", "High Road Bank (HRB) grew."),
        create_mention("HRB"),
    ]
    expected = {"Harbour Rail Board": ["HRB"], "High Road Bank": ["HRB"], "HRB": []}
    assert build_nodes(tfx, records) == expected


def test_initials_of_a_person_define_nothing(tfx):
    record = create_record("PM Paula Marsh", ({"text": "Paula Marsh", "type": "PER"}, "is", "PM"))
    assert build_nodes(tfx, [record]) == {"Paula Marsh": [], "PM": []}


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        (
            "aliases.csv",
            "name,alias\nEmber plc,the Firm\nEmber plc,Ember\nHRB,HRB\nAmericas,America",
        ),
        (
            "aliases.csv",
            "\ufeffAlias;Name\r\nfirm;Ember plc\r\n\r\nEMBER;Ember plc\r\nHRB;HRB\r\n"
            "America;Americas\r\n",
        ),
    ],
)
def test_user_aliases_override_the_other_rules(tfx, file_name, content):
    Path(file_name).write_bytes(content.encode())
    records = [
        *map(create_mention, ("Ember", "Firm", "Harbour Rail Board")),
        create_mention("HRB", "Harbour Rail Board (HRB) grew."),
        create_mention("America", type="LOC"),
    ]
    assert build_nodes(tfx, records, "--aliases", file_name) == {
        "Ember plc": ["Ember", "Firm"],
        "Harbour Rail Board": [],
        "HRB": [],
        "Americas": ["America"],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,alias\nEmber,EB\nElm Bank,E.B.\n", "aliases.csv:3: 'E.B.' is already an alias"),
        ("name,alias\nEmber,EB\nEB,Ember Ltd\n", "aliases.csv:3: the name 'EB' is itself an alias"),
        ("name,alias\nEmber,\n", "aliases.csv:2"),
        ("Ember,EB\n", "alias"),
        ("title,alias\nEmber,EB\n", "name,alias"),
    ],
)
def test_invalid_aliases_are_refused(tfx, content, message):
    build_graph(tfx, [create_mention("Ember")])
    Path("aliases.csv").write_text(content)
    result = tfx("graph", "results.jsonl", "--aliases", "aliases.csv")
    assert result.code == 1 and message in result.err

import numpy as np
import pytest

from kgjax.data import Vocabulary, strings
from kgjax.errors import UserError

CITIES = Vocabulary(
    strings(["Paris", "Q1", "Q2", "Q3", "Z\u00fcrich", "http://a.org/Rome"]), "entity"
)
NAMED = CITIES.with_names(
    {"Q1": "Lyon", "Q2": "Perth", "Q3": "Perth", "Q9": "Oslo", "Z\u00fcrich": "Q1"}
)


def test_labels_come_before_names_and_shared_names_match_nothing():
    ids = NAMED.lookup(["Q1", "Lyon", "Perth", "Oslo", "Paris", None])
    assert ids.tolist() == [1, 1, -1, -1, 0, -1] and ids.dtype == np.int32
    assert NAMED.id("Q1") == NAMED.id("Lyon") == 1
    assert NAMED.lookup([]).shape == (0,)


def test_names_fall_back_on_labels():
    assert NAMED.names_of(np.array([1, 0])).to_pylist() == ["Lyon", "Paris"]
    assert NAMED.take([1]).to_pylist() == ["Q1"]
    assert NAMED.has_names and not CITIES.has_names
    assert NAMED.with_names({"Q1": "Lyons"}).names == NAMED.names | {"Q1": "Lyons"}


def test_an_accent_matches_however_it_is_encoded():
    assert CITIES.id("Zu\u0308rich") == 4
    assert CITIES.lookup(["é", "Zu\u0308rich"]).tolist() == [-1, 4]


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("Pariss", "Unknown entity 'Pariss'. Did you mean 'Paris'"),
        ("LYON", "Did you mean 'Lyon'"),
        ("Rome", "Did you mean 'http://a.org/Rome'"),
        ("Perth", "shared by 'Q2', 'Q3'"),
        ("xxxxxx", "The graph has 'Paris'"),
    ],
)
def test_an_unknown_label_gets_advice(label, message):
    with pytest.raises(UserError, match=message):
        NAMED.id(label)

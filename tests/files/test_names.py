import pytest

from bmsbridge.files.names import match_name


@pytest.mark.parametrize(
    ("name", "known", "found"),
    [
        ("nt", ["Nt", "nt"], "nt"),
        (" SNOW  depth ", ["Snow depth", "snow"], "Snow depth"),
        ("An\u0303o", ["Año"], "Año"),
        ("0", [1, 0], 0),
        (1990, ["1990"], "1990"),
        ("rain", ["snow", 3], None),
    ],
)
def test_match(name, known, found):
    assert match_name(name, iter(known)) == found


def test_several_loose_matches_are_named():
    with pytest.raises(ValueError, match="'Nt' or 'nt'"):
        match_name("NT", ["Nt", "nt"])

import pytest

from fedmolar.dental.annotations import lower_third_molar


@pytest.mark.parametrize(
    ("label", "fdi", "universal"),
    [
        ("38 - 3rd Molar", 38, None),
        ("Tooth_48", 48, None),
        ("4.8", 48, None),
        ("3-8", 38, None),
        ("Third Molar (38)", 38, None),
        ("Lower right 3rd molar: 48", 48, None),
        ("Tooth #17", None, 38),
        ("LL8", 38, 38),
        ("17", None, 38),
        ("32(polygon)", None, 48),
        ("3.2", None, None),
        ("380", None, None),
        ("canal 38", None, None),
        ("3rd molar", None, None),
        ("K", None, None),
        ("6-impacted-38", 38, None),
        ("2-deep caries-48", 48, None),
        ("Impacted tooth 38", 38, None),
        ("38-caries-17", 38, None),
        ("1-canal-38", None, None),
        ("caries (38)", None, None),
    ],
)
def test_a_label_names_a_tooth_in_the_stated_numbering_only(label, fdi, universal):
    assert (lower_third_molar(label, "fdi"), lower_third_molar(label, "universal")) == (fdi, universal)


def test_the_canal_beside_a_tooth_is_not_the_tooth():
    labels = ["38_canal", "38 (IAN)", "38-inferior alveolar nerve", "38 touches canal"]
    assert [lower_third_molar(label, "fdi") for label in labels] == [None, None, None, 38]

"""Whatever a series holds, it ends consistent, and no image gets a side that nobody cleared."""

from hypothesis import given, settings
from hypothesis import strategies as st

from sidemark.laterality.series import (
    LETTERS,
    Attribute,
    Blocked,
    Member,
    SideAttributes,
    arrange_series,
)
from sidemark.laterality.sides import Side

values = st.sampled_from([None, None, "", "L", "R", "B", "X"])
attributes = st.builds(SideAttributes, values, values)
members = st.one_of(
    st.builds(Member, attributes, st.booleans(), st.sampled_from(Side)),
    st.builds(
        Member,
        attributes,
        st.booleans(),
        st.none(),
        st.booleans(),
        st.sampled_from([None, "signed"]),
    ),
)


@settings(max_examples=400)
@given(st.lists(members, min_size=1, max_size=3), st.sampled_from(Attribute), st.booleans())
def test_any_series(series, wanted, whole):
    arranged = arrange_series(series, wanted, whole=whole)
    if isinstance(arranged, Blocked):
        assert not series[arranged.member].cleared
        return
    if not any(member.cleared for member in series):
        assert arranged == [member.attributes for member in series]
        return
    assert len({new.laterality for new in arranged}) == 1
    for member, new in zip(series, arranged, strict=True):
        held = set(vars(new).values()) - {None, ""}
        assert None in vars(new).values()
        if new.laterality is not None:
            assert whole
            assert wanted is Attribute.SERIES or any(each.attributes.laterality for each in series)
            assert member.takes_laterality
            assert new.laterality in ("L", "R")
        if member.cleared:
            assert held == {LETTERS[member.cleared]}
        else:
            assert held == set(vars(member.attributes).values()) - {None, ""}
            assert not member.obstacle or new == member.attributes

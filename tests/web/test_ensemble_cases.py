from dataclasses import replace

from samples import L, R, store
from site_samples import decide, evidence_of, put

from sidemark.dicom.files import read_header
from sidemark.laterality.ensemble import Guess, by_ensemble


def test_the_classifiers_side_is_shown_without_a_box_and_is_no_label(site, api, archive):
    found = {}
    for name, letter in (("alone", ""), ("overruling", R)):
        image = evidence_of(read_header(put(archive, name, letter)))
        found[name] = replace(image, reading=by_ensemble(Guess(L, 0.99), 0.9, image.reading))
    store(site.db, archive, found)
    person, ids = site.person(), site.ids()
    alone, overruling = (person.get(f"/cases/{ids[name]}").text for name in found)
    assert ("by the classifier" in alone, "reads left</text>" in alone) == (True, False)
    assert "The other side was read more surely" in overruling

    assert decide(api, ids["alone"], "L").is_success
    assert ",review,,," in api.get("/api/labels.csv").text

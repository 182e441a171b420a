"""One room's images get their side in the same attribute, whichever way it is written."""

import pytest
from pydicom import dcmread
from samples import write
from service_samples import deliver, drained, image, parsed, serving

import sidemark
from sidemark.errors import SettingError
from sidemark.service import filling

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.mark.parametrize("chosen", [None, "ImageLaterality", "Laterality"])
def test_filling_and_fix_use_one_attribute(db, pacs, archive, stand_in, monkeypatch, chosen):
    monkeypatch.setattr(filling, "_SECONDS_TO_JUDGE", 3600)
    forward = {"to": stand_in.url, "fill": True, "fill_wait_seconds": 0}
    with serving(db, forward=forward, attribute=chosen) as service:
        deliver(service, image("live", 1, "L"))
        drained(service)
    file = write(image("exported", 1, "L", Laterality=""), archive / "prior")
    pacs.add(prior := image("prior", 1, "L"))
    sidemark.audit_folder(archive, db=db)
    sidemark.audit_archive(pacs.url(), db=db)
    sidemark.apply_fix(db, in_place=True)
    sidemark.apply_fix(db, archive=pacs.url(), in_place=True)
    written = (parsed(*stand_in.taken), dcmread(file), parsed(pacs.stored(prior.SOPInstanceUID)))
    held = [{key: ds.get(key) for key in ds.dir("Laterality")} for ds in written]
    assert held == [{chosen or "ImageLaterality": "L"}] * 3


def test_a_plan_only_tries_an_attribute_and_a_fix_chooses_it(db, archive):
    for study in "ab":
        write(image(study, 1, "L"), archive / study)
    sidemark.audit_folder(archive, db=db)

    def planned(**options):
        return {key for each in sidemark.plan_fix(db, **options) for key in each.changes}

    assert (planned(attribute="Laterality"), planned()) == ({"Laterality"}, {"ImageLaterality"})
    sidemark.apply_fix(db, in_place=True, limit=1, attribute="Laterality")
    assert planned() == {"Laterality"}
    with pytest.raises(SettingError, match="none of ImageLaterality, Laterality"):
        planned(attribute="Side")

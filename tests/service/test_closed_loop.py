"""From an order to the PACS and back, with no command after `serve`."""

from hospital import Hospital, until

from sidemark.demo.archive import right_leg


def test_an_order_says_left_a_right_limb_arrives_and_the_decision_reaches_the_pacs(
    tmp_path, pacs, browser
):
    with Hospital(tmp_path, pacs, browser) as hospital:
        hospital.start(nightly=True)
        hospital.order("XR LOWER LEG LEFT")
        hospital.send(right_leg())
        alert, before = hospital.pager.next(), hospital.stored()
        assert "order" in alert["message"]

        hospital.open(alert)
        hospital.decide("Right")
        assert "Written to the PACS, which holds right" in hospital.shows("written")
        assert hospital.side() == "R"

        hospital.undo()
        hospital.shows("undone")
        assert hospital.stored() == before
        until(lambda: "caught up with the PACS" in hospital.log)
        assert (hospital.counts(), hospital.pager.drain()) == ((1, 1, 1), [])
        assert hospital.health()["healthy"]
    assert "SECRET" not in hospital.log

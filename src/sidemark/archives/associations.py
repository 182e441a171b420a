"""Mends for pynetdicom's associations, where it has no setting."""

import time
from typing import Any

from pynetdicom.association import Association
from pynetdicom.pdu_primitives import P_DATA

_PDUS_AHEAD = 64


def keep_responses_for_the_caller(association: Association) -> None:
    """Between two requests in quick succession, pynetdicom's own thread can fail to pause.

    It then polls for a message, takes the response, and leaves the request to time out.
    """
    get = association.dimse.get_msg
    association.dimse.get_msg = lambda block=False: get(True) if block else (None, None)  # type: ignore[method-assign]


def send_no_faster_than_the_socket(association: Association) -> None:
    """pynetdicom would queue a whole object in memory, and time the archive from then."""
    dul, send = association.dul, association.dul.send_pdu

    def paced(primitive: Any) -> None:
        while isinstance(primitive, P_DATA) and dul.to_provider_queue.qsize() > _PDUS_AHEAD:
            if not dul.is_alive():
                raise RuntimeError  # as pynetdicom does when the association has ended
            time.sleep(0.001)
        send(primitive)

    dul.send_pdu = paced  # type: ignore[method-assign]

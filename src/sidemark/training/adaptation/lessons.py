"""Which letters on a site's images are taught, and how often."""

import logging
from collections import defaultdict

from sidemark.errors import SidemarkError
from sidemark.training.adaptation.locating import Images, Locator
from sidemark.training.real_places import Place, Places, boxed_letters
from sidemark.vision.letters import LETTERS

log = logging.getLogger(__name__)

_FAMILIAR = 0.95
_LEAST_PATIENTS = 3
_OTHER_ALPHABETS = slice(LETTERS.index("R") + 1, None)


def lessons(base: Locator, images: Images) -> Places:
    """The boxed letters, with odds that teach L and R equally, however rare one of them is.

    Those that are new to the base model get half of the odds. If nearly all of them are of one
    side, none is taught: the reader would learn that their style means that side.
    """
    kinds: dict[tuple[str, bool], list[tuple[str, Place]]] = defaultdict(list)
    foreign = []
    for example, pixels in images:
        for letter in (letters := boxed_letters(example)):
            chances = base.chances(pixels, letter.x, letter.y, letter.height)
            foreign.append(chances[_OTHER_ALPHABETS].sum() > 0.5)
            familiar = bool(chances[LETTERS.index(letter.letter)] > _FAMILIAR)
            kinds[letter.letter, familiar].append((example.group, Place(pixels, letter, letters)))
    # The review site exports a D or a G under the side that it names.
    if 4 * sum(foreign) > len(foreign):
        raise SidemarkError("the markers are of another alphabet; only L and R can be adapted to")
    places = Places([], [])
    for familiar in (True, False):
        sides = left, right = kinds["L", familiar], kinds["R", familiar]
        kind = f"{len(left)} L and {len(right)} R that are {'familiar' if familiar else 'new'}"
        if familiar or min(len(dict(side)) for side in sides) >= _LEAST_PATIENTS:
            log.info("teaching %s", kind)
            for side in sides:
                for _, place in side:
                    places.add(place, 1 / max(len(side), _LEAST_PATIENTS))
        else:
            log.info("not teaching %s: each side needs %d patients", kind, _LEAST_PATIENTS)
    return places

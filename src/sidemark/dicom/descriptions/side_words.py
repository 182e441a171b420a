"""The words for sides, and the words that make a side mean something else."""

from sidemark.laterality.sides import Side

LANGUAGES = frozenset(["en", "de", "fr", "es", "pt", "it"])


def entries(listing: str) -> dict[str, frozenset[str]]:
    """Each word of a listing such as "en de: hand; fr: main", with its languages."""
    found: dict[str, frozenset[str]] = {}
    for entry in listing.split(";"):
        languages, words = entry.split(":")
        for word in words.upper().split():
            found[word] = found.get(word, frozenset()) | set(languages.split())
    return found


def _sides(left: str, right: str, both: str) -> dict[str, tuple[Side, frozenset[str]]]:
    listings = {Side.LEFT: left, Side.RIGHT: right, Side.BOTH: both}
    return {
        word: (side, languages)
        for side, listing in listings.items()
        for word, languages in entries(listing).items()
    }


def _words(listing: str) -> frozenset[str]:
    return frozenset(listing.upper().split())


PLAIN_SIDE_WORDS = _sides(
    left="""en: left lft lef; de: links linke linker linkes linken linkem lks linksseitig;
        fr: gauche gauches gche; es: izquierda izquierdo izquierdas izquierdos izq izqda
        izqdo izda izdo izqd izqu izquier; pt: esquerda esquerdo esquerdas esquerdos esq;
        it: sinistra sinistro sinistre sinistri; en de it: sinister""",
    right="""en: right rght rgt righ; de: rechts rechte rechter rechtes rechten rechtem
        rechtsseitig; fr: droit droite droits droites drte; es: derecha derecho derechas
        derechos dcha dcho drcha drcho derech; pt: direita direito direitas direitos;
        it: destra destro destre destri; en de it: dexter dextra dext""",
    both="""en: both bilaterally; de: beide beider beiden beidseits beidseitig beiderseits bds
        bdst; fr: bilateraux; fr it: bilaterale; fr es: bilaterales; es pt: ambos ambas;
        pt: bilaterais; it: bilaterali entrambi entrambe ambedue;
        en de fr es pt it: bilateral bilatera bilater bilate bilat bila bil""",
)
"""These mean a side wherever they stand."""

SHORT_SIDE_WORDS = _sides(
    left="""en de fr: l; en de fr es pt it: lt; de: li; fr: g gh gch; es: i iz izd; pt: e;
        it: s sx sn; de it: sin""",
    right="""en de fr es pt it: r rt; de: re; fr es pt it: d; fr: dr dt dte drt; es: der dch;
        pt: dir dto dta; it: dx ds; de it: dex""",
    both="en: bl",
)
"""These mean a side only in their language, and only in the right company."""

BEFORE_THE_PART = _words("l r lt rt li re bl")
"""In the Romance languages the side follows the part."""
NEVER_IN_ENGLISH = _words("dx dr dt ds i e s")
"""Where the text may as well be English, these are a modality, a numeral or a suffix."""

AND = _words("and und u et y e ed / + &")
OR = _words("or oder ou o oppure")
FRONTAL = _words("ap pa dp f frontal face frente")
LATERAL = _words("lateral lat laterale laterales seitlich seitl profil perfil ll")
OBLIQUE = _words("oblique obliques obl obls schrag oblicua oblicuas obliqua obliquas obliquo")
TECHNIQUE = _words("portable port standing wb weight complete min axial stehend liegend")
FRONT_OR_BACK = _words(
    """anterior posterior ant post anterieur anterieure posterieur posterieure anteriore
    posteriore vordere hintere"""
)
POSITIONS = _words(
    """decubitus decub decubito decubit recumbent lying bend bending flexion tilt seitenlage
    seitlage anliegend inclinaison inclinacion inclinacao inclinazione"""
)
NO_SIDE_BEFORE = _words("down up raised elevated handed dominant angle angles")
"""As in "left side down" and "right angle"."""
NOT_TWO_LIMBS = _words(
    """bone bones view views projection projections plane planes ebenen proyecciones
    incidencias proiezioni rotations"""
)
"""As in "forearm, both bones"."""
REASONS = _words("for ro rule post after picc line pour para por per nach zn va")
"""What follows these says why a chest was imaged, and not what else was."""

"""Lists the words that a report's headings, fractures and their context are recognised by.

Each entry is a regular expression on lower-case text without accents. An entry has one line, or a
few, for each of English, Swedish, German, Spanish and French, and all five apply at once, since a
report may mix them. Entries are parted by white space, so `_` stands for a space or a hyphen.
"""

import re
from enum import StrEnum, auto


class Section(StrEnum):
    QUESTION = auto()
    AFTER_QUESTION = auto()  # on its line, where no heading says that the findings have begun
    COMPARISON = auto()
    TECHNIQUE = auto()
    FINDINGS = auto()
    CONCLUSION = auto()
    ADVICE = auto()
    ADDENDUM = auto()


NOT_FINDINGS = (Section.QUESTION, Section.AFTER_QUESTION, Section.COMPARISON)


class Cue(StrEnum):
    """Says what a phrase does to a fracture in its clause. Of two at one place, the first wins."""

    NOTHING = auto()  # it only looks like one of the others
    UNEXCLUDED = auto()
    DISCLAIMER = auto()
    NORMAL = auto()
    ABSENT = auto()  # it follows what it denies
    HEALED = auto()
    ASKED = auto()
    DOUBTED = auto()  # it follows what it doubts
    HEDGE = auto()
    NO = auto()
    CONDITION = auto()
    OCCULT = auto()
    OLD = auto()
    NEW = auto()
    OTHER = auto()
    INJURY = auto()  # to deny it denies a fracture, but to state it does not state one
    CALLUS = auto()  # the reverse
    FRACTURE = auto()


def any_of(entries: str) -> str:
    return "|".join(entries.split())


def pattern(entries: str) -> str:
    return any_of(entries).replace("_", "[ -]")


def words(entries: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)(?:{pattern(entries)})(?!\w)")


HEADINGS = {
    Section.QUESTION: r"""
        (clinical|relevant|patient)(_(history|details|information|info|indications?|question|data))?
        history hx indications? reason(_for_\w+)? question query referral request mechanism ref
        (kort_)?anamnes (klinisk_)?fraga fragestallning remiss(text)? bakgrund indikation
        anamnese klinik klinische_\w+ frage(stellung)? rechtfertigende_indikation
        (zuweisungs|uberweisungs)\w+
        motivo(_de(_la|l)?_\w+)? indicacion (datos|informacion|historia|juicio|sospecha)_clinic\w+
        antecedentes anamnesis clinica justificacion diagnostico_(clinico|de_sospecha|presuntivo)
        motif(_de_\S+)? (renseignements?|contexte|informations?)(_cliniques?)? clinique histoire
        antecedents demande
    """,
    Section.COMPARISON: """
        comparisons? priors? jamforelse vergleich voraufnahmen? compara(cion|ison)
    """,
    Section.TECHNIQUE: r"""
        exam(ination)? technique procedure study undersokning untersuchung technik tecnica estudio
        exploracion examen protocole
    """,
    Section.FINDINGS: r"""
        findings? (original_)?report results? answer observations? utlatande svar fynd
        (rontgen)?befund hallazgos informe resultados? descripcion
        resultats? description compte_rendu
    """,
    Section.CONCLUSION: r"""
        impressions? conclusions? opinion summary comment bedomning sammanfattning slutsats
        beurteilung zusammenfassung ergebnis conclusiones impresion(_diagnostica)? au_total synthese
    """,
    Section.ADVICE: r"recommendations? plan rekommendation empfehlung procedere recomendacion(es)?",
    Section.ADDENDUM: r"""
        addendum correction tillagg(ssvar)? rattelse nachtrag
        korrektur adenda addenda additif erratum
    """,
}

_SEEN = any_of(r"""
    seen identified demonstrated evident visible visuali[sz]ed present detected appreciated apparent
    shown noted found confirmed
    ses pavisas pavisade? pavisbar synlig identifieras detekteras foreligger
    nachweis(bar|en) nachzuweisen nachgewiesen abgrenz(bar|en) abzugrenzen erkenn(bar|en) sichtbar
    ersichtlich darstellbar vorhanden
    visibles identificad[ao]s? decelables? individualisee?s? retrouvee?s? confirmee?s?
""")
_SURELY = r"(?:(?:be|sicher|eindeutig|clearly|definitely|sakert|med_sakerhet|ganz|vollig|helt)_)*"
_NOT = any_of("not never inte ej nicht no non pas")
_HEALED = any_of(r"""
    healed united (ut)?lakta? (ver|abge|ausge)heilt\w* konsolidiert\w* durchbaut\w*
    consolidad[ao]s? consolidee?s?
""")
_AFTER = any_of(r"status_(post|efter) s/p z\.?_?n\.? zustand_nach")
_SPAN = any_of(r"""
    years? yrs? y months? weeks? wks? days? ars? veck\w+ dag\w*
    manad\w* jahre? wochen? tage? monate?
""")
_EARLIER_EXAM = any_of(r"""
    stud\w+ exam\w* films? radiogra\w+ x_?rays? imag\w+ report ct mri undersok\w+ bild\w* rontgen\w*
    kontroll\w* aufnahme\w* untersuchung\w* estudio control\w* cliche\w* bilan
""")

CUES = {
    Cue.NOTHING: rf"""
        (non|not)_(significantly_)?displaced (non|pas)_deplacee?s?
        (non|not|icke|nicht)_(angul|commin|kommin|intra|artic|depress|versch)\w+
        (ej|inte|icke|nicht|no)_(wesentlich_)?(dislo[kcz]i?er\w+|desplazad\w+|felstalld\w*)
        ({_NOT})_(yet_|fully_|completely_|helt_|vollstandig_|encore_)*({_HEALED})
        (partially|partly|incompletely|delvis|parcialmente|partiellement)_\w+
        (teilweise|partiell|zunehmend)_(knochern_)?\w+
        ({_SPAN})_(old|gam\w+|alte?[mnrs]?) \d+-?(y|yr|year)s?_old
        not_(well_)?({_SEEN})_on_the_(prior|previous|lateral|frontal|ap|pa|oblique)
        (previous|prior|earlier|old|tidigare|fruhere\w*|ancien\w*)_({_EARLIER_EXAM})
        ({_EARLIER_EXAM})_(previ[oa]|antigu[oa])s?
        (from|since|to|with|mot|med|sedan)_(prior|previous|tidigare)
        tidigare_(kand|pavisad|beskriv)\w*
        ({_AFTER}|history_of)_(a_)?(\w*sturz|\w*trauma|fall|distorsion|injury)
        fracture_(clinic|risk|liaison|service|protocol|boot)
        (risk|risque|riesgo)_(of|for|de)_(\w+_)?fra[ck]tur\w*
        fraktur(risiko?|risk|gefahr\w*|mottagning\w*)
        (hardware|screw|plate|implant|wire)_fractures?
        (material|schrauben|platten|draht|leisten|durch|ab)bruchs?
        (horizontal|oblique|minor|major|interlobar)_fissures?
        (lesions?_osseuses?|lesion(es)?_oseas?)_(lytique|litica|suspecte|sospechosa|focal|agres)\w*
        (in|of|since|dr|mrs?)_may (acc|accession|acct|mrn|ref|room|order|job|id)\.?_?\#
        (not_|un)able_to_(move|bear|weight\w*|walk)
        (without|utan|ohne|sin|sans)_(cast|gips|yeso|platre)
        ohne_(vor\w+|vergleich\w*) no_longer(?!_({_SEEN})) acute_on_chronic
        (likely|probably)(?=_(acute|recent))
    """,
    Cue.UNEXCLUDED: r"""
        (can_?not|can't|not|difficult_to|unable_to)_(\w+_){0,2}(excluded?|ruled?_out)
        (ej|inte)_(\w+_){0,3}uteslut\w+ uteslut\w+_(ej|inte)
        nicht_(\w+_){0,3}(aus(zu)?schliess\w+|ausgeschlossen) kein_sicherer_\w*ausschluss
        (no|sin)_(\w+_){0,3}(descart|exclu)\w+
        (ne|n'\w+|sans|non)_(\w+_){0,4}(d')?(elimin|exclu|ecart)\w+
    """,
    Cue.DISCLAIMER: r"""
        (mistaken_for|confused_with|mimic\w*|simul\w+) (some|certain)(?=_(\w+_)?fractures)
    """,
    Cue.NORMAL: r"""
        normal\w* unremarkable intact negative(?!_for)(_study|_exam\w*)?
        within_normal_limits wnl nad nil_acute
        no_(\w+_){0,4}(abnormalit\w+|findings?|pathology|disease)(?!_(of|to|for|sugg|susp|con))
        u\.?_?a utan_anm\w* intakt\w* inget_(akut|avvikande|patologiskt|anmarkningsvart)
        (inga|ingen|utan)_(patologiska_fynd|avvikelser|patologi)
        o\._?(p\._?)?b ob unauffallig\w* regelrecht\w*
        (ohne|kein\w*)_(patholog\w+|krankhafte\w+|auffallige\w+)_\w+ ohne_befund
        (sin|no_\w+(_\w+)?)_(hallazgos|alteraciones|anomalias)(?!_(de(?!_int)|que|sug|comp|en_rel))
        sin_patologia_aguda integr[ao]s? conservad[ao]s sin_particularidades
        (sans|pas_d'|absence_d'|aucune)_?(anomalies?|particularites?)(?!_(evoc|evoq|en_faveur))
        ras integrite indemnes? rien_a_signaler
    """,
    Cue.ABSENT: rf"""
        (not|inte|ej|nicht|n'\w+_pas(_ete)?|non)_{_SURELY}({_SEEN})
        (ses|pavisas|foreligger)_(ej|inte) (find|zeig|lieg|besteh)\w+_(sich_)?nicht
        absent excluded ruled_out utesluten ausgeschlossen descartad[ao]s? exclues? eliminees?
        (?<=[:?]_)(none|no|nil|negative|nej|ingen|nein|keine|ninguna|non|aucune)(?=\W*$)
        none_({_SEEN})
    """,
    Cue.HEALED: rf"""
        {_HEALED} non_?union un_?united pseudo?art\w+
        (no_longer|nicht_mehr|n'est_plus)(?=_({_SEEN})) ya_no
        ({_AFTER})(?=_(\S+_){{0,2}}\S*fra[ck]tur)(?!_(orif|\S*synthes|op))
    """,
    Cue.ASKED: r"""
        \? rule_out r/o query (evaluat\w+|eval|assess\w*|check|look\w*)_for to_exclude suspected
        (clinical_)?(suspicion|concern)_(of|for) question(ed)? whether
        misstank[et]\w* utesluta fraga_om
        v\._?a\.? verdacht frage ausschluss z\.?_?a\.
        descartar sospecha valorar
        suspicion recherche\w* eliminer
    """,
    Cue.DOUBTED: r"""
        versus vs\.? dd less_likely unlikely (age_)?indeterminate
        (uncertain|unknown)_(age|chronicity)
        oklar_alder osannolik unklaren_alters unwahrscheinlich edad_indeterminada
        age_indetermine (to_be|a|por)_confirm\w+ possibility
    """,
    Cue.HEDGE: r"""
        possibl[ey]s? probabl[ey]s? likely may might could suspicious suspect\w* suggest\w*
        uncertain questionable equivocal doubtful presum\w+ concerning
        worrisome perhaps favou?r(s|ed|ing)?
        osaker mojlig\w* sannolik\w* trolig\w* eventuell\w* tveksam\w*
        kanske kan_(vara|rora|utgora|represent\w+)
        hinweise?_auf moglich\w* fraglich\w* wahrscheinlich\w* vermutlich\w*
        verdachtig\w* konnte am_ehesten a\.e\.
        posible\w* probablemente dudos[ao]s? sospechos[ao]s? suge(st|r)\w+ sugier\w+ podria puede
        doute\w* pouvant pourrait evoqu\w+ evocat\w+ vraisemblable\w* eventuel\w* probablement
    """,
    Cue.NO: r"""
        no not without nor neither negative_for absence_of free_of nothing
        cannot rather_than \w+n't fail(s|ed)?_to
        ingen inga inget utan ej inte varken
        kein\w* ohne weder nicht
        sin(?=_[a-z]) ni ningun\w* ausencia se_descarta\w* negativ[ao]_para
        pas sans absence aucune?
    """,
    Cue.CONDITION: r"""
        if should recommend\w* advis\w+ consider
        ^om vid_(kvarst|fortsatt|klinisk|stark|ihall)\w* rekommender\w+ foresla\w+
        bei_(persist|anhalt|fortbest|weiter|klinisch|beschwerde|schmerz)\w*
        falls_(klinisch|die|weiter)\w* sofern ggf\.? empf[oe]hl\w+
        si en_caso_de recom[ie]+nd\w+
        en_cas_d(e|'\w+) conseill\w+ recommand\w+
    """,
    Cue.OCCULT: r"occult\w* ockult\w* okkult\w* ocult[ao]s?",
    Cue.OLD: r"""
        old remote chronic previous prior past history_of hx_of h/o sequel\w+ mal_?united
        (well_)?corticated
        aldre gammal gamla tidigare rest_efter
        alt(er)?(e[mnrs]?)? fruhere?[mnrs]? stattgehabt\w* abgelaufen\w*
        antigu[ao]s? previ[ao]s? secuelas? antecedentes?_de cronic[ao]s?
        ancien(ne)?s? antecedents?_de
    """,
    Cue.NEW: r"acute recent\w* fresh akut\w* farsk\w* frisch\w* agud[ao]s? reciente\w* aigue?s?",
    Cue.OTHER: r"""
        other further additional new otherwise
        (i_)?ovrig\w* annan andra ytterligare nytillkom\w+ nya?
        weitere\w* sonst\w* andere\w* neue?\w?
        otr[ao]s? nuev[ao]s? resto
        autres? nouve(lle|au)s? par_ailleurs
    """,
    Cue.INJURY: r"""
        (bon[ey]|osseous|skeletal)_(or_\w+_)?(injur\w+|abnormalit\w+|pathology|trauma|findings?)
        (signs?|evidence)_of_(acute_)?(injury|trauma) (avulsed|osteochondral)_fragments?
        nbi
        skelett(forandring|patologi)\w* (traumatisk\w*_)?benskad\w+
        (knochern|ossar)\w*_(\w+_)?(verletzung|lasion|traumafolge|patholog)\w* \w*traumafolge\w*
        knochenverletzung\w* \w*konturunterbrechung\w*
        (lesion|patologia|alteracion)(es)?_(ose|osteo|traum)\w+
        lesions?_(osseuse|osteo|traum|post_?traum)\w*
    """,
    Cue.CALLUS: r"""
        callus_formation (early|bridging|increasing)_callus \w*kallusbild\w+
        (beginnend|begynnande)\w*_kallus
        callo_(oseo_)?(en_formacion|incipiente) cal_(osseux_)?(en_(cours|formation|voie)|debutant)
    """,
    Cue.FRACTURE: r"""
        \w*fra[ck]{1,2}t[ur]{2}\w* fracutre\w* fx fxs frx (?<=is_)broken
        (?<!\d)#(?=\s*($|[.,?)]|nof|\d(st|nd|rd|th))|_[a-z]{2})
        avulsions? greenstick torus buckl(e|ing) bony_mallet salter(_harris)? colles'? weber_[abc]
        cortical_(break|breach|disruption|discontinuity)
        \w*fissur(e[nrs]?)? \w*infraktion\w* skelettskad\w+ kotkompression\w*
        avslit\w+ \w*(f|ph)ysiolys\w* avsprang\w+
        \w*bruch(e|s|es|spalt|linie)? gebrochen (deck|grund)plattenimpression\w* \w*a(us|b)riss\w*
        \w*absprengung\w* \w*kortikalisunterbrechung\w*
        fisuras? solucion(es)?_de_continuidad arrancamiento epifisiolisis aplastamiento_vertebral
        solutions?_de_continuite arrachements? decollement_epiphysaire felure tassement_vertebral
    """,
}

CONTRAST = words(r"""
    but however although though except apart_from aside_from other_than besides whereas
    men dock daremot forutom bortsett_fran
    aber jedoch allerdings sondern ausser abgesehen_von
    pero aunque sin_embargo salvo excepto
    mais cependant toutefois en_revanche hormis sauf en_dehors_de
""")
OR = words("or nor eller oder o u ni ou")
NEW_MATTER = words(r"""
    (?<!consistent_)(?<!compatible_)(?<!keeping_)with and_(an?|there|has) there_(is|are) resulting
    med samt (?<!vereinbar_)mit sowie (?<!compatible_)(?<!compatibles_)(con|avec) et_une
    now presenting zeig\w+_sich que_presenta presentant
""")
"""A negation or an age does not reach past one of these."""
SEEN = words(_SEEN)
BEFORE_NOUN = re.compile(r"\b(?:an?|the|and|of|en|och|eine?[mnrs]?|und|una?|y|une|et) $")
OF_THE_FRACTURE = re.compile(
    r"\b(?:{})\w*(?: \w+){{0,2}}? (?:{})\b".format(
        any_of(r"""
            displace chang shift healing union callus angulation extension position align
            felstallning dislo[kc]ation forandring forsamring lakning kallus glidning lage
            [av]e?r?anderung konsolid durchbau stellung verschiebung
            desplazamiento cambio consolida callo deplacement modification
        """),
        any_of("of in at across av i over der des im de del en du"),
    )
)
"""In "no displacement of the fracture", there is a fracture."""
EVIDENCE = words(r"""
    evidence signs? sugg?e\w+ suspicious indicat\w+ tecken som hinweis\w* sinne signos? sugier\w+
    compatibles? faveur evo[cq]\w+
""")
ASKED_IN_ONE_WORD = re.compile("ausschluss|verdacht|misstank|suspekt")
LAST_ITEM = re.compile(r"\b(?:and|or|och|eller|und|oder)\b")
ADJECTIVE_COMMA = re.compile(r"\b(?:acute|recent|displaced|frische\w*|dislozierte\w*),")
PHRASE_END = re.compile(r"\W*(?:$|[,(])| (?:be present|of|in|at|du|de|del|des|der|i)\b")
ENDS_IN_NOT = re.compile(r"[^,]*\b(?:nicht|inte|ej)(?: \w+)?\W*$")
MAY_BE_OCCULT = re.compile(r"\b(?:may|can|kan|konnen|pueden|peuvent) (?:\w+ ){1,3}o[ck]+ult")
COMPOUND = re.compile(r"\wfra[ck]tur|\wbruch")  # it names its bone
NEXT_ITEM = re.compile(r"\w (?:and|och|und|y|et) ")
EXCLUDED = re.compile(r"(?:\w+ )?(?<!zum )(?<!zur )\w*ausschluss")
NOT_SURELY = words(r"definit\w+ convincing saker sakra sicher\w* eindeutig\w* clar[ao]s? franche?")
FOLLOW_UP = words(r"""
    unchanged no_(\w+_)?change callus cast plaster plate wires?
    fixation reduction healing fragments?
    oforandra\w+ \w*gips\w* \w*kallus\w* platta stift
    \w*repo(sition|ner|nier)\w* \w*fragment\w* gott_lage
    unverandert\w* \w*osteos[yi]nth?es\w+ platte \w*draht\w*
    sin_cambios yeso callo placa reduccion
    inchangee?s? platre cal plaque broches? deplacement_secondaire
""")
BONES = words(r"""
    bones? bony osseous skeleton skelett\w* knochen\w* knochern\w* ossar\w* ose[ao]s? huesos?
    osseu\w+ osteo_?articul\w+ squelette cortex cortices kortikalis corticales
""")
NOT_INJURY = words(r"""
    \w*densi\w+ \w*minerali\w+ alignment age texture \w*struktur kalk\w+ trame transparence
""")
FILLER = words(rf"""
    {_SEEN} is are was the of and or in an? there appears?
    appearances? study exam\w* views? x_?rays? xr
    radiogra\w+ radiolog\w+ evidence signs? significant for age detected dislocation
    ar och eller av pa i fynd rontgen\w* undersokning\w* status vasentligen tecken \w*luxa\w+
    und oder des der ein\w* befund\w* ebenen altersentsprechend\w* darstellung nachweis anhalt fur
    rx de del la los y o ni se estudio exploracion dentro limites
    patologic\w+ interes significativ\w+ observ\w+
    du le l d et ou est examen bilan face profil notables? \d+v?
""")

SIDES = {
    "L": words(r"""
        left(?!_(in|with|handed|hand_domin)) lt va vanster(sidig\w*)?
        vanstra links linke[mnrs]? linksseitig\w* li
        izquierd[ao]s? izq izd[ao] gauches?
    """),
    "R": words(r"""
        right(?!_(angle|handed|hand_domin)) rt ho hoger(sidig\w*)? hogra dx(?!:) rechts
        rechte[mnrs]? rechtsseitig\w* re(?![\w:-])
        derech[ao]s? dch[ao] der\. droite?s?
    """),
    "both": words(r"""
        bilat\w* both_(wrists|hands|feet|knees|ankles|hips|elbows|sides) beidseit\w+ bds
        ambas_(munecas|manos|rodillas|caderas) deux_(poignets|mains|pieds|genoux|cotes)
    """),
}

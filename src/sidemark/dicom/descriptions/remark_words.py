"""The words that may name a side or doubt a marker, for the loose reading of any text.

A star stands for any further letters, and an underscore for a space. Case and accents are ignored.
"""
# ruff: noqa: RUF001

from sidemark.laterality.sides import Side

_LANGUAGES = {
    # Left, right and both.
    "Afrikaans": ("links linker*", "regs regter*", "albei beide"),
    "Albanian": ("majt*", "djatht*", "dyansh*"),
    "Arabic": ("*يسار* *يسر* *شمال*", "*يمين* *يمن*", "كلا كلتا *جانبين *جهتين *طرفين"),
    "Armenian": ("ձախ*", "աջ*", "երկկողմ*"),
    "Azerbaijani, Turkish": ("sol solda sola soldaki", "sağ sağda sağdaki", "her_iki iki_taraf*"),
    "Basque": ("ezker*", "eskuin* eskuma*", "aldebiko"),
    "Belarusian, Russian, Ukrainian": (
        "лев* слева слев влево налево лів* зліва",
        "прав справа вправо направо правы* право* права* праву* правий правій праве",
        "оба обе обоих обеих обох обидв* двусторон* двухсторон* двобічн*",
    ),
    "Bengali": ("বাম* বাঁ", "ডান*", "উভয়"),
    "Bosnian, Croatian, Serbian, Slovene": (
        "lijev* lev levi leva levo levog levoj levom levu levega",
        "desn*",
        "obostran* obojestran* oba obje",
    ),
    "Bulgarian, Macedonian": ("ляв* вляво отляво", "дясн* десн* десен вдясно", "двете двустран*"),
    "Catalan": ("esquerr*", "dret dreta drets dretes", "ambdós ambdues"),
    "Chinese, Japanese": (
        "*左* *ひだり* *ヒダリ* *レフト*",
        "*右* *みぎ* *ミギ* ライト",
        "*両* *双* *雙* *两侧* *兩側*",
    ),
    "Czech, Slovak": (
        "levý levé levého levém levou vlevo ľavý ľavá ľavé ľavej ľavého ľavom vľavo",
        "pravý pravá pravé pravého pravém pravou pravej pravom vpravo",
        "oboustran* obou obe oboch",
    ),
    "Danish, Norwegian": ("venstre* venstr", "højre* høyre* høgre* hoejre*", "begge dobbeltsidig*"),
    "Dutch": ("links* linker* linkse", "rechts* rechter*", "beide* bdz tweezijdig"),
    "English": (
        "*left* lt lft eft lef letf lfet leff lefy lefr keft lhs lue lle ltka ltkr ltha lthr",
        "*right* rt rgt rght righ rigth rihgt rigt riht rhs rue rle rtka rtkr rtha rthr",
        "both bilat* bil b_l",
    ),
    "Estonian": ("vasak* vasem", "parem parema* parempool*", "mõlema*"),
    "Filipino": ("kaliwa*", "kanan*", "magkabila*"),
    "Finnish": ("vasen* vasem* vas", "oikea* oikean* oik", "molemm* molemp*"),
    "French": ("gauch* gche gch", "droit droite* droits drte drt", "bilatéra* les_deux des_deux"),
    "Georgian": ("მარცხ*", "მარჯვ*", "ორივე ორმხრივ*"),
    "German": ("*links linke* linkss* lks li", "*rechts rechte* rechtss*", "beid* bds bdst"),
    "Greek": ("αριστ* αρ", "δεξ* δε", "άμφω αμφοτερ*"),
    "Hebrew": ("*שמאל*", "*ימין *ימני*", "*צדדי*"),
    "Hindi, Marathi": (
        "बाएं बाएँ बायां बायाँ बायें बाईं बायीं बाये बांया डाव*",
        "दाएं दाएँ दायां दायाँ दायें दाईं दायीं दाये दाहिन* उजव*",
        "दोनों दोन्ही",
    ),
    "Hungarian": (
        "bal b_o balra baloldal* balkéz*",
        "jobb j_o jobbra jobboldal* jobbkéz*",
        "mindkét* kétoldal*",
    ),
    "Icelandic": ("vinstri*", "hægri*", "báðar báðir beggja"),
    "Indonesian, Malay": ("kiri", "kanan", "kedua*"),
    "Italian, Latin": (
        "sinist* sinis sinsitr*",
        "destr destra destro destre destri dext*",
        "entramb* ambedue utriusque",
    ),
    "Korean": (
        "좌* *왼* *좌측*",
        "우 우수* 우완* 우족* 우슬* 우견* 우고* 우하* 우상* *우측* *오른*",
        "양 양측* 양쪽* 양손* 양발*",
    ),
    "Latvian": (
        "kreisā* kr kreisais kreiso kreisi",
        "labā labās labais labaj* labo",
        "abas abu abpusēj*",
    ),
    "Lithuanian": (
        "kair*",
        "dešin dešinė dešinės dešinys dešinio dešinioj* dešinia* dešinėje",
        "abiej* abipus*",
    ),
    "Persian, Urdu": ("*چپ* بائیں بایاں", "*راست* دائیں دایاں", "دوطرفه دو_طرف* هر_دو دونوں"),
    "Polish": (
        "lew lewy* lewa lewe* lewo* lewą",
        "praw prawy* prawa prawe* prawo prawostron* prawą",
        "obu* obydw*",
    ),
    "Portuguese": ("esquerd* esq esqd*", "direit* dto dta", "ambos ambas"),
    "Romanian": ("stâng* stg stîng*", "drept drepte dreapt* dreptul", "ambele ambii"),
    "Spanish": ("izq* izd* isquierd*", "derech* dcha dcho dch drch*", "ambos ambas"),
    "Swahili": ("kushoto", "kulia", "zote_mbili"),
    "Swedish": ("vänst* vaenst*", "höger* högra hoeger*", "båda bägge dubbelsidig*"),
    "Tamil": ("இடது* இடப்*", "வலது* வலப்*", "இருபுற*"),
    "Thai": ("*ซ้าย*", "*ขวา*", "*สองข้าง*"),
    "Vietnamese": ("trái", "phải", "hai_bên"),
}

SIDE_WORDS = {
    side: " ".join(words[at] for words in _LANGUAGES.values())
    for at, side in enumerate((Side.LEFT, Side.RIGHT, Side.BOTH))
}
"""These count wherever they stand."""

SHORT_WORDS = {
    Side.LEFT: "s sx sn sin g gh e i iz v vä ve ki b л",
    Side.RIGHT: "d dx dex ds dr dt der dir re p h hö hø ka j п пр",
}
"""These are also other words, so they count only after a body part or at the end of a phrase."""

_DIAGNOSES = r"""([MS]\d\d\.?\d\d|Z96\.?6\d|S[4-9]\d\.?\d(?=.X)
    |(G5[67]|M(1[678]|20|7[0567]))\.?\d(?=.\b))"""
"""ICD-10-CM codes up to the digit that is a limb's side."""
_VIETNAMESE_LIMBS = "(TAY|CHAN|GOI|VAI|HANG|DUI)"
SIDE_PATTERNS = {
    # SNOMED CT, the older SNOMED RT, NICIP and ICD-10-CM; then "left hand" and Vietnamese letters.
    Side.LEFT: rf"""\b(7771000|G-A101|X[A-Z]{{3}}L|{_DIAGNOSES}2X?[A-S]?
        |LH|{_VIETNAMESE_LIMBS}\W+T)\b""",
    Side.RIGHT: rf"""\b(24028007|G-A100|X[A-Z]{{3}}R|{_DIAGNOSES}1X?[A-S]?
        |RH(?!\W*(NEG|POS|FACTOR))|{_VIETNAMESE_LIMBS}\W+P)\b""",
}
"""Verbose patterns for folded text that was typed, and not read from pixels."""

AFTER_AN_INITIAL = """side sided dist* prox* upper lower mid* great* big little index ring first
    second third fourth fifth lateral medial colles radial ulnar marker* pain* fracture* fx"""
"""Like a limb, these show that "L. Colles" or "E.D. Left side" is no person's name."""

SCRIPTS = (
    "LATIN", "CYRILLIC", "GREEK", "ARABIC", "HEBREW", "CJK", "HIRAGANA", "KATAKANA", "HANGUL",
    "THAI", "DEVANAGARI", "BENGALI", "TAMIL", "ARMENIAN", "GEORGIAN",
)  # fmt: skip
"""How the Unicode names of the letters above begin."""

DOUBT_WORDS = """
    *marker* mkr* mrk* makrer marked marking mismark* mislabel* mis_mark* mis_label*
    relabel* remarked
    wrong* incorrect* erroneous* error* mistak* swap* switched reversed transposed flipped mirrored
    wrng worng wron wrog incorect* incorrct* oops whoops backward* back_to_front mixup* mix_up*
    mixed_up tagged_as labelled_as labeled_as annotated_as do_not_use unaffected uninjured
    non_injured noninjured non_affected asymptomatic_side apolog* sorry another_patient
    different_patient previous_patient inverted label labels faux fausse falso falsa overrid*
    comparison_view* comparison_side vergleichsaufn* vergleichsseite comparatif* comparativ*
    otherwise not_as_per not_as_request* not_as_order*
    opposite contralateral* contra_lateral other_side correction* corrected amended disregard ignore
    should_be should_read should_say should_have_been meant_to_be supposed_to_be actually
    letter letters inadvertent* by_accident versehent* lettre letra lettera
    discrepan* mismatch* does_not_match not_the_side
    *markierung* *seitenzeichen* *seitenbezeich* *seitenangabe* *buchstabe* falsch* *verwechs*
    *vertausch* korrektur* korrigiert irrtüm* gegenseite andere_seite *fehlerhaft* *verkehrt*
    gespiegelt kontralateral* gesunde_seite stimmt_nicht côté_opposé côté_sain lado_sano lato_sano
    mal_marqué* mal_étiquet* mal_latéralis* mal_marcad* mal_rotulad* mal_etiquetad*
    marqueur* marquage erreur* erroné* mauvais* inversé* inversion_de controlatéral* autre_côté
    marcador* marcaje marcación marcação equivoc* errad* errône* erro troca* invertid*
    corrección correção corregid* corrigid* otro_lado outro_lado lado_contrario lado_opuesto
    marcator* sbagli* errat* errore invertit* correzione altro_lato lato_opposto
    *markering* verkeerd* fout foute foutie* verwissel* andere_kant andere_zijde
    *markör* *markør* fel felaktig* felmärk* fejl* feil* forkert* förväxl* forveksl*
    väärä* virhe* *puolimerk* błęd* błąd znacznik* pomył* niewłaściw* nieprawidłow*
    chybn* špatn* nesprávn* značk* oznak* pogrešn* napačn* hibás* téves* rossz jelöl* greșit*
    marcaj* yanlış* hatalı* işaret* salah keliru penanda* sai nhầm mali
    *маркер* *маркиров* *маркув* метка метки ошиб* неверн* неправильн* перепут* помил* невірн*
    грешн* грешк* погрешн* λάθος λανθασ* δείκτ* σήμανσ*
    *マーカ* *間違* *誤* *訂正* *逆* *标记* *標記* *错* *錯* *误* *标反* *更正*
    *마커* *잘못* *오류* *정정* *반대* *표시* *علامة* *خطأ* *خاطئ* *اشتباه* *סימון* *שגוי* *טעות*
    *ผิด* गलत* не_та_сторона другая_сторон* здоровая_сторон* ters_taraf*
    karşı_taraf* diğer_taraf* *反転* *反対* *反了* *健側* *健侧*
    *対側* *对侧* *對側* *건측* *바뀌* *바뀜* *바뀐*
    terbalik tertukar zamienion* zaměn* obrácen* cambiad* scambi* marca marcas marque repère*"""
"""Any talk of a marker, a mistake or another side, unless `HARMLESS` explains it."""

MISREAD_WORDS = """LEFT RIGHT LINKS RECHTS GAUCHE DROITE IZQUIERDA IZQUIERDO DERECHA DERECHO
    ESQUERDA ESQUERDO DIREITA DIREITO SINISTRA SINISTRO DESTRA DESTRO VANSTER VENSTRE WRONG
    MARKER INCORRECT MISLABELLED CORRECTION"""
"""In pixels, these count even with a letter misread."""

NEGATIONS = (
    """not isnt isn nicht kein keine pas non no não niet inte ej ikke nie nem değil bukan не"""
)
"""Beside a side's word, these doubt it."""
OTHER = """other another andere* autre otro otra outro outra altro altra andra anden annen drugi*
    diğer друг*"""
"""Before a body part, these mean the other side's."""
SIDE_NOUNS = """side laterality
    seite lado lato zijde kant sida sidan puoli puolen strona stronę strony strana
    stranu oldal taraf tarafı sisi сторона сторону стороны lateralité lateralidad* lateralità"""
"""A mistake has more wordings than any list, so talk of a side that names none doubts it."""
EXPLAINED_SIDE = """radia* ulna* cubita* media* lateral laterale* dorsa* vola* palma* planta*
    rail* effect* view* lying lie lay on_side on_his on_her bed side_to_side thumb
    confirm* conferm* bestätigt correct correcto correto corretto de_lado"""
"""These say what else the talk is about."""
BESIDE_A_LETTER = """erect supine prone upright semi sitting mobile bearing weightbearing stress
    cast plaster splint post reduction manipulation internal external flexion extension cross table
    horizontal beam skyline sunrise mortise view* swelling swollen injur* trauma fall* tender*
    gips"""
"""With these, an L or R is a marker or a side. With other words, the text is about the letter."""
QUESTIONED_SIDE = r"""
    \b(CHECK|VERIFY|CONFIRM|QUERY|WHICH|UNSURE|UNCLEAR|UNCERTAIN|NOT\ SURE|ACCIDENTALLY)\W+
        (\w+\W+){0,2}(SIDE|LATERALITY|LABEL\w*|PLACED|PUT)\b
    |\b(SIDE|LATERALITY|LABEL\w*|SEITE|COTE|LADO|LATO)\W*
        (\?|(\w+\W+)?(UN(SURE|CLEAR|CERTAIN|KNOWN|KLAR)|NOT\b))
    |\b(RIGHT|LEFT|RT|LT|[LR])\ ?\?(?!\ ?\w)
    |\b((NOT|ISN.?T)(\ (THE|THIS|THAT|CORRECT|PROPER|SAME))+|BAD|FALSE|GOOD|NORMAL|HEALTHY
        |CONFUSED|CHANGED?|SWITCH)\ (SIDES?|LATERALITY)\b
    |\b(PUT|PLACED|USED|STUCK|GRABBED|ADDED)\ (THE|AN?|MY)\ [LR]\b
    |\b(SIDES?|LATERALI[TD]\w+)\ (\w+\ )?(CHANGE|CAMBIA|CONFUS|SWITCH|FLIP|ISSUE|PROBLEM)
"""

_NOT_SIDE_MARKERS = """SKIN|BB|PAIN|CALIBRATION|MAGNIFICATION|MAG|SCAL(E|ING)|SIZING|TEMPLATING
    |BALL|MM|TUMOU?R|INFLAMMATORY|NIPPLE|MOLE|SCAR|ARROW|FIDUCIAL|TANTALUM|RSA|WOUND|SITZ"""
_TECHNIQUE = """EXPOSURE|KVP?|MAS|DOSE|GRID|COLLIMATION|POSITION(ING)?|ROTATION|ANGLE|CENTE?RING
    |DATE|TIME|DOB|SCATTER|GAIN|OFFSET|FACTOR|PIXEL|SHADING|GAMMA|DETECTOR|DEFECT|SURGICAL
    |OSTEOTOMY|DEFORMITY|HALLUX|SCOLIOSIS|VALGUS|VARUS|BUNION"""
_MISTAKE = "WRONG|INCORRECT|ERROR|CORRECTIONS?|CORRECTED"
HARMLESS = rf"""
    # Other words that hold a side's.
    \b(CLEFTS?|LEFTOVERS?|(UP|B|COPY|W|F|AL|OUT|DOWN|FORTH|CARTW|ALB|S)RIGHT\w*|RIGHTS)\b
    |\b(LEFT|RIGHT)[\ -]?(HANDED\w*|HAND[\ -]DOMINAN\w+)\b|\b(LINKS|RECHTS)HAE?ND(ER|IG)\w*
    |\b(LEFT|RIGHT)\ (VENTRIC\w+|ATRI(AL|UM)|BUNDLE|HEART)\b|\bLT\.?\ (COL|CDR|GEN)\b\.?
    |\b(PATIENT|PT|HE|SHE|THEY)\ (HA[SD]\ )?LEFT\ (THE|BEFORE|WITHOUT|AMA|EARLY|AGAINST|PRIOR\ TO)\b
    |\bLEFT\ (BLANK|WAITING|(A\ )?(MESSAGE|VOICEMAIL))\b
    |\bBOTH\ (BONES?|VIEWS|PROJECTIONS|PLANES|IMAGES)\b|\bAUFRECHT\w*
    |(?<=\d)\w{{0,2}}左右|[両双]方向|\b좌(상|골|위|창)\b
    # Fuji's processing parameters, which its consoles print along an edge: RN=5 RT=T RE=0.7.
    |(?<![A-Z])RT[=\ ]{{1,2}}[A-Z][,\ ]{{1,2}}RE\b|\bDRT[=\ ]?[A-Z][,\ ]{{1,2}}DRE\b
    # Letters that are no side.
    |\b[LD][\ -]?(SPINE|SPN)\b|\bL\ ?[-/&]\ ?S\b(?!/P)|\d\ ?[VDP]\b|\d[BEGHIJS]\b
    |\bRLE\ (LOSSLESS|COMPRESS\w+)|\bR-(?=[A-F]*\d)[A-F\d]{{4,}}\b
    |\bR[/.]O\b|\bR/V\b|\bX[\ -]R\b|\bW/L\b|\b[LD]['`](?=\w)|(?<=\w)['`]S\b|(?<=\w)\(S\)
    |\d\ ?L\b(?=\ ?(/|O2|OXY|NC|OF))|\bLI-ION\b
    |\b(VITAMIN\w*|VIT|HEPATITIS|TYPE|TYP|GRADE|STAGE|CLASS|HARRIS|WEBER|ROOM|BAY|WARD|BED|GROUP
        |DIGIT|DIG|STRAHL|[23])[\ -]?[BDEGHIJPSV]\b
    # Markers and mistakes that have nothing to do with the side.
    |\b({_NOT_SIDE_MARKERS})\ MARKERS?\b|\bMARKERS?\ (BALL|SPHERE)\b
    |\b(MARKERS?|MARKED)\ ((PLACED|IS|WAS|PUT)\ )?(AT|ON|OVER|INDICATES|SHOWS|WITH)\ (THE\ |AN?\ )?
        (SITE|AREA|POINT|PAIN|WOUND|LUMP|ENTRY|ARROW|BB)\b
    |\bMARKED\ (SWELLING|PAIN|TENDERNESS|DEFORMITY|BRUISING|O?EDEMA|OSTEO\w+|DEGEN\w+|SOFT)\b
    |\b({_MISTAKE})\ (OF\ )?({_TECHNIQUE})\b(?!\ OF)|\b({_TECHNIQUE})\ ({_MISTAKE})\b
    |\b(CLINIC|GP|REFERRAL|DISCHARGE)\ LETTERS?\b
"""
"""A verbose pattern for folded text, as are the next two."""
HARMLESS_AWAY_FROM_A_LIMB = r"""
    \b(ALL\ RIGHT|RIGHT\ (AWAY|NOW|AFTER|BEFORE|ANGLES?))\b
    |\bLEFT\ (IN\ (PLACE|SITU)|ON(?=\ (FOR|DURING|AS|PER|AT)\b|\W*$))\b
    |\b[LD][\ -]?SP\b|\bL-?[1-5]\b|\b[LR]\ ?[:=]\ ?-?\d[\d.]*\b(?!\ ?(VIEW|VW))
    |(\bRT\ ?|(?<=\w))\(R\)
    |\b(AP|PA|DP)\ ?([/+&]|AND)\ ?L\b|\b(DX|SX|RE):
"""
"""In "L5 metacarpal", "KNEE(R)" and "polso sx: dolore", these name a side after all."""
MARKER_IN_ORDER = r"""
    ^\W*((SIDE|LEAD|DIGITAL)\ |(?P<side>[LR]|LEFT|RIGHT)\ )?MARKERS?(\ (IS|WAS|AND|CORRECT|CHECKED
        |VERIFIED|CONFIRMED|PRESENT|VISIBLE|OK|USED|PLACED|IN\ PLACE))+[\ .]*$
"""
"""Such a whole text doubts nothing, but the side that it names still counts."""

"""Lists the words for sides and body parts that the precise parser knows.

Each entry lists its languages, then its names. An underscore joins the words of a phrase, and
linking words such as "de" and "of" are left out. A plural in -s needs no entry, nor does a compound
with a word for "joint", "bone" or "image", such as -gelenk, -gewricht, -led or -aufnahme.
"""

from sidemark.laterality.sides import Side

_GROUPS = {"romance": "fr es pt it", "nordic": "sv da no", "germanic": "en de nl sv da no"}
LANGUAGES = frozenset(" ".join([*_GROUPS.values(), "la"]).split())


def entries(listing: str) -> dict[str, frozenset[str]]:
    """Gives each word of a listing such as "germanic: hand; fr: main", with its languages."""
    found: dict[str, frozenset[str]] = {}
    for entry in listing.split(";"):
        names, words = entry.split(":")
        languages = " ".join(_GROUPS.get(name, name) for name in names.split())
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


def word_set(listing: str) -> frozenset[str]:
    return frozenset(listing.upper().split())


PLAIN_SIDE_WORDS = _sides(
    left="""en: left lft lef; de nl: links linker linke; de: linkes linken linkem lks linksseitig;
        nl: linkszijdig; fr: gauche gauches gche; es: izquierda izquierdo izquierdas izquierdos izq
        izqda izqdo izda izdo izqd izqu izquier; pt: esquerda esquerdo esquerdas esquerdos esq;
        it: sinistro sinistre; it la nordic: sinistra sinistri; germanic it la: sinister;
        sv: vanster vanstra vaenster vanstersidig; da no: venstre""",
    right="""en: right rght rgt righ; de nl: rechts rechter rechte; de: rechtes rechten rechtem
        rechtsseitig; nl: rechtszijdig; fr: droit droite droits droites drte; es: derecha derecho
        derechas derechos dcha dcho drcha drcho derech; pt: direita direito direitas direitos;
        it: destra destro destre destri; germanic it la: dexter dextra dextri dext;
        sv: hoger hogra hoeger hogersidig; da: hojre hoejre; no: hoyre hoeyre; nordic la: dxt""",
    both="""en: both bilaterally bilatrl bilatl biltrl; de nl: beide beiden; de: beider beidseits
        beidseitig beiderseits bds bdst; nl: bdz bdzs beiderzijds bilateraal; fr: bilateraux;
        fr it nl da no: bilaterale; fr es: bilaterales; es pt: ambos ambas; pt: bilaterais;
        it: bilaterali entrambi entrambe ambedue; sv: bada bagge bilaterala; da no: begge;
        nordic: bilateralt; germanic romance la: bilateral bilatera bilater bilate bilat bila
        bil""",
)
"""These mean a side wherever they stand. They are spelt without accents."""

SHORT_SIDE_WORDS = _sides(
    left="""germanic fr: l; germanic romance la: lt; de nl: li; fr: g gh gch; es: i iz izd; pt: e;
        it la: s; it: sx sn; de it la nordic: sin; nordic: v; sv: va vae; da no: ve""",
    right="""germanic romance la: r rt; de nl: re; romance la: d; fr: dr dt dte drt; es: der dch;
        pt: dir dto dta; it la nordic: dx; it: ds; de it la nordic: dex; nordic: h ho hoe""",
    both="en: bl bi blt bilt",
)
"""These mean a side only in their language, and only in the right company."""

BEFORE_THE_PART = word_set("l r lt rt li re bl bi blt bilt va vae ve ho hoe")
"""The others follow the part, as the side does in the Romance languages and in Latin."""
NEVER_IN_ENGLISH = word_set("dx dr dt ds i e s v h va vae ve ho hoe")
"""Where the text may as well be English, these are a modality, a numeral, a suffix or "views"."""
BI_PREFIXES = word_set(
    "plane planar polar malleolar mall condylar compartmental cortical partite rads v vent"
)
""""Bi" is no side before these, as in "bi-polar" and "bi-plane"."""

AND = word_set("and und u et y e ed en och og / + &")
OR = word_set("or oder ou o oppure of eller")
TO = word_set("to nach naar till til vers a para")
FRONTAL = word_set("ap pa dp f frontal face frente")
LATERAL = word_set("lateral lat laterale laterales seitlich seitl profil perfil ll lateraal")
OBLIQUE = word_set("oblique obliques obl obls schrag oblicua oblicuas obliqua obliquas obliquo")
TECHNIQUE = word_set(
    """portable port standing wb weight complete min axial stehend liegend staand liggend belast
    belastad staende liggande liggende"""
)
ORDER_WORDS = word_set("xr xray ray radex view views vw vws")
"""These show that a text names an exam, so that a misspelt part may be looked for."""
FRONT_OR_BACK = word_set(
    """anterior posterior ant post anterieur anterieure posterieur posterieure anteriore
    posteriore vordere hintere"""
)
POSITIONS = word_set(
    """decubitus decub decubito decubit recumbent lying bend bending flexion tilt seitenlage
    seitlage anliegend inclinaison inclinacion inclinacao inclinazione zijligging sidolage sideleie
    sideleje"""
)
NO_SIDE_BEFORE = word_set("down up raised elevated handed dominant angle angles")
"""A side word is no side before these, as in "left side down" and "right angle"."""
NOT_TWO_LIMBS = word_set(
    """bone bones view views projection projections plane planes ebenen proyecciones
    incidencias proiezioni rotations"""
)
""""Both" is no side before these, as in "forearm, both bones"."""
BOTH_OF_A_PAIR = word_set(
    """hands wrists forearms elbows humeri shoulders clavicles scapulae hips femora femurs knees
    patellae legs ankles heels calcanei feet thumbs hande haende handgelenke unterarme schultern
    huften hueften fusse fuesse sprunggelenke mains poignets coudes epaules hanches genoux chevilles
    pieds manos munecas codos hombros caderas rodillas tobillos pies maos punhos cotovelos ombros
    quadris joelhos tornozelos mani polsi gomiti spalle ginocchia caviglie piedi polsen
    ellebogen schouders heupen knieen enkels voeten hander handerna handleder axlar hofter knan
    fotleder fotter hender fodder"""
)
"""A patient has only two of these, so an exam that names no side is of both."""
WITH = word_set("with w plus incl including inkl mit im avec con com met med") | AND
COMPARISON = word_set(
    """comparison comparisons comparative contralateral vergleich vergleichsaufnahme
    vergleichsaufnahmen vergleichsseite seitenvergleich gegenseite comparatif comparatifs
    controlateral comparativa comparativas comparativo controlaterale vergelijking vergelijkende
    jamforelse sammenligning"""
)
"""After a word of `WITH`, these ask for the other limb too."""
EARLIER = word_set(
    """prior priors previous old earlier last outside from to dated film films study studies exam
    voraufnahme voraufnahmen vorbefund zu zur zum anterieur anterieurs precedent previa previo
    precedente vorige eerdere tidigare tidligere ct mr mri"""
)
"""Before one of these, the comparison is with another exam."""
REASONS = word_set("for ro rule post after picc line pour para por per nach zn va")
"""What follows these says why a chest was imaged, and not what else was."""


PAIRED = {
    "FINGER": """en de nordic: finger; en: digit index_finger middle_finger ring_finger
        little_finger small_finger fngr fing fgr; de: zeigefinger mittelfinger kleinfinger;
        de nordic: ringfinger langfinger; fr: doigt annulaire auriculaire; es pt: dedo;
        pt: quirodactilo; it: dito dita; sv: fingrar pekfinger lillfinger; da no: fingre pegefinger
        pekefinger lillefinger; nl: vinger wijsvinger middelvinger ringvinger pink""",
    "THUMB": """en: thumb thmb; de: daumen; fr: pouce; es: pulgar; pt: polegar; it: pollice;
        nl: duim; sv: tumme; da no: tommel tommelfinger; la: pollex""",
    "HAND": """germanic: hand; en: hnd metacarpal bone_age; de: hände mittelhand; fr: main metacarpe
        metacarpien age_osseux; es it: mano; es: edad_osea; pt: mao idade_ossea;
        es pt it: metacarpo; it: mani eta_ossea; nl sv: handen; nl: middenhand; sv: händer händerna
        mellanhand skelettålder; da: hænder; no: hender; la: manus""",
    "WRIST": """en: wrist wrst carpal carpus wrs; germanic: scaphoid; de: handgelenk handgelenke
        handgelenks handgel handwurzel kahnbein skaphoid hg; fr: poignet scaphoide carpe;
        es: muneca; es pt: escafoides escafoide; pt: punho pulso; es pt it: carpo; it: polso polsi
        scafoide; nl nordic: scaphoideum; nl: pols polsen handwortel scafoid; sv da: handled;
        sv: handleder handleden handlov båtben; no: håndledd; da: håndrod""",
    "FOREARM": """en: forearm fore_arm lower_arm forarm frarm; de: unterarm unterarme;
        fr: avant_bras avantbras; es: antebrazo; pt: antebraco ante_braco; it: avambraccio
        avambracci; nl: onderarm onderarmen; nordic: underarm; sv: underarmar;
        germanic la: antebrachium; la: antebrachii""",
    "RADIUS": "germanic fr la: radius",
    "ULNA": "germanic fr pt it la: ulna; fr: cubitus; es pt: cubito",
    "ELBOW": """en: elbow olecranon radial_head elb elbw; de: ellenbogen ellbogen radiusköpfchen
        radiuskopf; fr: coude tete_radiale; es: codo; pt: cotovelo; it: gomito gomiti; nl: elleboog
        ellebogen radiuskop; sv: armbåge armbågen armbågar armbågsled armbågsleder; da no: albue
        albuer; la: cubiti""",
    "HUMERUS": """germanic fr la: humerus; en: hum humeri upperarm upper_arm humeral_head
        humeral_neck; de: oberarm oberarme; es: humero; pt: umero; it: omero omeri; nl: bovenarm
        bovenarmen; nordic: överarm; sv: överarmar""",
    "ARM": "germanic: arm; fr: bras; es: brazo; pt: braco; it: braccio braccia; sv: armar",
    "SHOULDER": """en: shoulder shldr shlder shld glenohumeral shldrs shd; de: schulter schultern;
        fr: epaule; es: hombro; pt: ombro; it: spalla spalle; nl: schouder; sv: axel axeln axlar
        skuldra; da no: skulder skuldre""",
    "CLAVICLE": """en: clavicle clav collarbone collar_bone; de: schlüsselbein klavikula;
        de nl nordic es pt la: clavicula; fr: clavicule; it: clavicola clavicole; nl: sleutelbeen;
        sv: nyckelben klavikel; da: kraveben nøgleben; no: krageben kragebein""",
    "SCAPULA": """germanic fr la: scapula; en: scapulae shoulder_blade; de: schulterblatt skapula;
        fr: omoplate; es pt: escapula; es: omoplato; pt: omoplata; it: scapola scapole;
        nl: schouderblad; nordic: skulderblad""",
    "ACJOINT": """en: ac_joint ac_jt acj ac_jnt; en es pt: acromioclavicular acromio_clavicular;
        de: acg ac_gelenk schultereck; de sv: akromioklavikular; fr: acromio_claviculaire;
        it: acromion_claveare acromioclaveare acromion_clavicolare; nl: ac_gewricht ac_gewrichten;
        sv da: ac_led; sv: ac_leder; no: ac_ledd""",
    "SCJOINT": """en: sc_joint sternoclavicular sterno_clavicular sc_jt sc_jnt scj;
        de: sternoklavikular; fr: sterno_claviculaire; es pt: esternoclavicular; it: sterno_claveare
        sternoclaveare; nl: sc_gewricht sc_gewrichten; sv da: sc_led; no: sc_ledd""",
    "RIB": """en nl: rib; de: rippe rippen rippenthorax; de fr: hemithorax; fr: cotes gril_costal
        grill_costal; es: costilla parrilla_costal; es pt: hemitorax; pt: costela arcos_costais
        grelha_costal gradil_costal; it: coste costole emicostato emitorace; nl da: ribben;
        nl: ribdetail; sv: revben; no: ribbein; nordic la: costae""",
    "HIP": """en: hip femoral_neck femoral_head neck_femur head_femur ; en de: acetabulum; de: hüfte
        hüften hüft schenkelhals; fr: hanche col_femur col_femoral; es: cadera cuello_femur;
        es pt: coxofemoral coxo_femoral; pt: quadril quadris; pt it: anca; it: anche coxofemorale
        coxo_femorale collo_femore; nl: heup heupen; sv: höft höften höfter; da no: hofte hofter;
        nordic la: coxae""",
    "SIJOINT": """en: sacroiliac sacro_iliac si_joint si_jt sij si_jnt; de: isg iliosakral
        sakroiliakal; fr: sacro_iliaque sacroiliaque; es pt it: sacroiliaca sacro_iliaca;
        it: sacroiliache sacro_iliache; nl: si_gewricht si_gewrichten; sv da: si_led; sv: si_leder
        sacroiliacaleder sakroiliakaleder; no: si_ledd""",
    "FEMUR": """germanic fr es pt la: femur; en: femora; de: oberschenkel; es pt: femures;
        it: femore femori; nl: bovenbeen bovenbenen dijbeen; nordic: lårben; no: lårbein""",
    "THIGH": "en: thigh upper_leg; fr: cuisse; es: muslo; pt: coxa; it: coscia cosce; nordic: lår",
    "KNEE": """en: knee tibial_plateau; de nl: knie; fr: genou genoux; es: rodilla; pt: joelho;
        it: ginocchio ginocchia; no: kne; nl: knieën; sv: knä knät knän; da: knæ; no: knær;
        la: genu""",
    "PATELLA": """germanic fr it la: patella; en: patellae kneecap; de: kniescheibe; fr: rotule;
        es pt it: rotula; es pt: patela; nl: knieschijf; sv: knäskål; da: knæskal; no: kneskål""",
    "RADIUSULNA": "en: radius_ulna",
    "TIBIAFIBULA": "en: tib_fib tibfib; germanic romance la: tibia_fibula",
    "TIBIA": """germanic romance la: tibia; en: tibiae shin; de: schienbein; nl: scheenbeen;
        sv: skenben""",
    "FIBULA": """germanic fr pt it la: fibula; de: wadenbein; fr es it: perone; pt: peronio;
        nl: kuitbeen; sv: vadben""",
    "LEG": """en: leg lower_leg lowerleg; de: unterschenkel; fr: jambe; es: pierna; pt: perna;
        it: gamba gambe; nl: onderbeen onderbenen; sv da: underben; no: legg; nordic la: crus
        cruris""",
    "ANKLE": """en: ankle ank ankl; de: sprunggelenk sprunggelenke sprunggelenks sprunggel osg
        knöchel fussgelenk; fr: cheville; es: tobillo; pt: tornozelo; pt it: tibiotarsica
        tibio_tarsica; it: caviglia caviglie collo_piede; nordic: ankel; nl: enkel; sv: fotled
        fotleden fotleder; da: fodled; da no: ankler""",
    "CALCANEUS": """germanic fr la: calcaneus; en de fr: calcaneum; en: calcanei heel os_calcis;
        de: ferse fersenbein kalkaneus; fr es: talon; es pt it: calcaneo; pt: calcanhar;
        it: calcagno tallone; nl: hiel hielbeen; sv: häl hälben; da no: hæl hælben""",
    "FOOT": """en: foot feet forefoot midfoot hindfoot metatarsal tarsal intertarsal; de: fuss füsse
        vorfuss mittelfuss rückfuss fusswurzel; fr: pied avant_pied; es: pie antepie; pt: pe antepe;
        it: piede piedi avampiede; nl: voet voeten voorvoet middenvoet; sv no: fot foten; sv: fötter
        framfot mellanfot; no: føtter forfot; da: fod fødder forfod mellemfod; la: pedis""",
    "TOE": """en: toe great_toe big_toe; germanic fr es la: hallux; fr: orteil; de: zeh zehe zehen
        grosszehe kleinzehe; es: dedo_pie dedos_pie ortejo; pt: dedo_pe dedos_pe pododactilo halux;
        it: alluce dito_piede dita_piede; nl: teen tenen grote_teen; nordic: tå; sv: tår stortå
        lilltå; da no: tæer tær storetå""",
    "UPPERLIMB": """en: upper_limb upper_extremity upper_extremities upper_ext up_exm;
        de: obere_extremität; fr: membre_superieur membres_superieurs; es: miembro_superior
        miembros_superiores extremidad_superior; pt: membro_superior membros_superiores;
        it: arto_superiore arti_superiori; nl: bovenste_extremiteit; sv: övre_extremitet;
        da no: overekstremitet""",
    "LOWERLIMB": """en: lower_limb lower_extremity lower_extremities lower_ext low_exm all_legs;
        de: untere_extremität bein beine ganzbein; fr: membre_inferieur membres_inferieurs;
        es: miembro_inferior miembros_inferiores extremidad_inferior; pt: membro_inferior
        membros_inferiores; it: arto_inferiore arti_inferiori; nl: been benen onderste_extremiteit;
        nordic: ben; sv: benvinkel benlängd helben nedre_extremitet; da no: underekstremitet""",
    "EXTREMITY": """en: extremity extremities extrem limb; de: extremität; fr: extremite;
        es: extremidad; pt: extremidade; it: arto; nl: extremiteit; sv: extremitet""",
    "ORBIT": """en: orbit eye orbital optic_canal opticcanal; de nl nordic es pt it la: orbita;
        fr it: orbite""",
    "MASTOID": "en de: mastoid; de: felsenbein; romance: mastoide; en: iac auditory_canal petrous",
    "MAXILLA": "en de: maxilla; de: oberkiefer",
    "TMJ": """en: tmj tm_joint; en es pt: temporomandibular temporo_mandibular; de: kiefergelenk
        kiefergelenke; romance: atm; nl: kaakgewricht; sv: käkled käkleder; da: kæbeled;
        no: kjeveledd""",
    "ZYGOMA": "en fr: zygoma; en: zygomatic; de: jochbein jochbogen; it: zigomo",
    "SESAMOID": "en: sesamoid; de: sesambein; sv: sesamben",
    "ILIUM": "en: ilium iliac_wing; de: darmbein",
}

UNPAIRED = {
    # A lung is paired, but the marker on a chest image shows orientation.
    "CHEST": """en: chest chst cxr pcxr lung lobe heart babygram; germanic fr la: thorax; de: lunge
        herz brustkorb; fr: poumon pulmonaire; es pt: torax; es: pulmon pecho; pt: pulmao;
        it: torace polmoni; nl: longen borstkas; sv: lungor lunga bröstkorg; da no: lunger""",
    "ABDOMEN": """germanic fr es la: abdomen; en: abd abdo kub axr bowel kidney renal;
        en fr es pt: abdominal; de: bauch; fr: asp; pt: abdome; it: addome; nl: buik buikoverzicht
        boz; sv: buk buköversikt""",
    "PELVIS": """en es: pelvis; en: pelv pel plvs pelvic; de: becken; fr: bassin; pt: bacia pelve;
        it: bacino pelvi; nl no: bekken; sv: bäcken protesbäcken; da: bækken""",
    "CSPINE": """en: c_spine cervical_spine cerv; en fr es pt: cervical; de: hws halswirbelsäule;
        fr it: cervicale; nl: cwk; sv: halsrygg halsryggrad; da no: columna_cervicalis
        cervicalcolumna""",
    "TSPINE": """en: t_spine d_spine thoracic_spine thoracic; de: bws brustwirbelsäule;
        fr: rachis_dorsal colonne_dorsale; es: columna_dorsal; pt: coluna_dorsal;
        es pt it: toracica; it: rachide_dorsale colonna_dorsale; nl: twk thwk; sv: bröstrygg
        bröstryggrad; da no: columna_thoracalis thoracalcolumna""",
    "LSPINE": """en: l_spine l_sp l_spn ls_spine ls_sp l_s_spine lumbar_spine lsspine
        lumbo_sacral_spine; en es: lumbar; en pt: lumbosacral; de: lws lendenwirbelsäule;
        fr: lombaire lombo_sacre; es: lumbosacra; pt: lombar lombossacra lombo_sacra; it: lombare
        lombosacrale lombo_sacrale; nl: lwk lswk; sv: ländrygg ländryggrad; da no: columna_lumbalis
        lumbalcolumna ls_columna""",
    "SSPINE": "germanic fr la: sacrum; de: kreuzbein; es pt it: sacro",
    "COCCYX": "en fr: coccyx; de: steissbein; es: coxis; pt: coccix; it: coccige; en: coccygeal",
    "SPINE": """en: spine spinal scoliosis thoracolumbar t_l_spine tl_spine tlspine
        thoraco_lumbar_spine cervico_thoracic_spine ctspine cervicothoracic vertebral_column;
        de: wirbelsäule ganzwirbelsäule; fr: rachis colonne; da no es: columna; pt: coluna;
        it: rachide colonna; nl: wervelkolom; sv: rygg ryggrad helrygg""",
    "STERNUM": "germanic fr la: sternum; de: brustbein; es: esternon; pt: esterno; it: sterno",
    "NECK": "en: neck; de nl nordic: hals; fr: cou; es: cuello; pt: pescoco; it: collo",
    "SKULL": """en: skull facial sinuses cranium; en fr es pt: nasal; en de fr: sinus; de: schädel
        nnh nasenbein nasennebenhöhlen; fr: crane; es: craneo senos; pt it: cranio; pt: seios_face;
        it: seni_paranasali; nl: schedel aangezicht; sv: skalle ansiktsskelett bihålor;
        da no: kranie bihuler""",
    "HEAD": "en: head; de: kopf; fr: tete; es: cabeza; pt: cabeca",
    "JAW": """en: jaw mandible teeth dental panorex; en de: opg; de: unterkiefer zähne;
        fr: mandibule dentaire; es pt: mandibula; es pt it: ortopantomografia; it: mandibola;
        nl: onderkaak; sv: underkäke""",
}

VAGUE = frozenset(["EXTREMITY", "UPPERLIMB", "LOWERLIMB", "SPINE"])
"""Terms that give way to a more exact one."""

LINKING_WORDS = frozenset(["OF", "THE", "DE", "DU", "DES", "LA", "DEL", "DI", "DO", "DA", "DOS"])

JOINT_WORDS = frozenset(["JOINT", "JOINTS", "JT", "JTS", "JNT", "JNTS", "ARCH", "GEWRICHT"])
"""After a part, these belong to its name."""

NOT_ENGLISH = frozenset(["MAIN", "PIE", "PE", "ATM", "HANDLED", "PINK", "TEEN", "BEEN", "TAR"])
"""In an English text, these name no part."""

ALSO_NAMES = word_set(
    """axel been bekken ben benen buk duim enkel fing hal hiel hofte hum lar legg manus pel
    pink pols rygg skalle ta tar teen tenen voet voeten"""
)
"""A person may be called so. These name a part only beside another word of an order."""

LANGUAGE_HINTS = """en: view views;
    de nl sv: röntgen; de: rö ebenen eb seitlich; nl: richtingen belast staand; da no: røntgen;
    nordic: barn; sv: belastad liggande sida sidobild vridning;
    nl romance: rx; es pt it: radiografia; fr: radiographie profil; es pt: perfil;
    es: proyecciones; pt: incidencias raio; it: proiezioni carico"""
"""Words that name no part, but show what a short word such as "dx" or "sin" means."""

"""The names of body parts, under their Body Part Examined terms.

Each entry lists its languages, then its names. An underscore joins the words of a phrase, and
linking words such as "de" and "of" are left out. A plural in -s needs no entry, nor does a German
compound that ends in -gelenk, -knochen or -aufnahme.
"""

PAIRED = {
    "FINGER": """en de: finger; en: digit index_finger middle_finger ring_finger little_finger
        small_finger; de: zeigefinger mittelfinger ringfinger
        kleinfinger langfinger; fr: doigt annulaire auriculaire; es pt: dedo; pt: quirodactilo;
        it: dito dita""",
    "THUMB": "en: thumb; de: daumen; fr: pouce; es: pulgar; pt: polegar; it: pollice",
    "HAND": """en de: hand; en: hnd metacarpal bone_age; de: hände mittelhand; fr: main
        metacarpe metacarpien age_osseux; es it: mano; es: edad_osea; pt: mao idade_ossea;
        es pt it: metacarpo; it: mani eta_ossea""",
    "WRIST": """en: wrist wrst carpal carpus; en de: scaphoid; de: handgelenk handgelenke
        handgelenks handgel handwurzel kahnbein skaphoid hg; fr: poignet scaphoide carpe;
        es: muneca; es pt: escafoides escafoide; pt: punho pulso; es pt it: carpo;
        it: polso polsi scafoide""",
    "FOREARM": """en: forearm fore_arm lower_arm; de: unterarm unterarme;
        fr: avant_bras avantbras; es: antebrazo; pt: antebraco ante_braco;
        it: avambraccio avambracci""",
    "RADIUS": "en de fr: radius",
    "ULNA": "en de fr pt it: ulna; fr: cubitus; es pt: cubito",
    "ELBOW": """en: elbow olecranon radial_head; de: ellenbogen ellbogen radiusköpfchen
        radiuskopf; fr: coude tete_radiale; es: codo; pt: cotovelo; it: gomito gomiti""",
    "HUMERUS": """en de fr: humerus; en: humeri upperarm upper_arm humeral_head humeral_neck;
        de: oberarm oberarme; es: humero; pt: umero; it: omero omeri""",
    "ARM": "en de: arm; fr: bras; es: brazo; pt: braco; it: braccio braccia",
    "SHOULDER": """en: shoulder shldr shlder shld glenohumeral; de: schulter schultern;
        fr: epaule; es: hombro; pt: ombro; it: spalla spalle""",
    "CLAVICLE": """en: clavicle clav collarbone collar_bone; de: schlüsselbein klavikula;
        de es pt: clavicula; fr: clavicule; it: clavicola clavicole""",
    "SCAPULA": """en de fr: scapula; en: scapulae shoulder_blade; de: schulterblatt skapula;
        fr: omoplate; es pt: escapula; es: omoplato; pt: omoplata; it: scapola scapole""",
    "ACJOINT": """en: ac_joint ac_jt acj; en es pt: acromioclavicular acromio_clavicular;
        de: acg ac_gelenk schultereck akromioklavikular; fr: acromio_claviculaire;
        it: acromion_claveare acromioclaveare acromion_clavicolare""",
    "SCJOINT": """en: sc_joint sternoclavicular sterno_clavicular; de: sternoklavikular;
        fr: sterno_claviculaire; es pt: esternoclavicular; it: sterno_claveare sternoclaveare""",
    "RIB": """en: rib; de: rippe rippen rippenthorax; de fr: hemithorax; fr: cotes gril_costal
        grill_costal; es: costilla parrilla_costal; es pt: hemitorax; pt: costela arcos_costais
        grelha_costal gradil_costal; it: coste costole emicostato emitorace""",
    "HIP": """en: hip femoral_neck femoral_head neck_femur; en de: acetabulum; de: hüfte hüften
        hüft schenkelhals; fr: hanche col_femur col_femoral; es: cadera cuello_femur;
        es pt: coxofemoral coxo_femoral; pt: quadril quadris; pt it: anca; it: anche
        coxofemorale coxo_femorale collo_femore""",
    "SIJOINT": """en: sacroiliac sacro_iliac si_joint si_jt sij; de: isg iliosakral sakroiliakal;
        fr: sacro_iliaque sacroiliaque; es pt it: sacroiliaca sacro_iliaca;
        it: sacroiliache sacro_iliache""",
    "FEMUR": """en de fr es pt: femur; en: femora; de: oberschenkel; es pt: femures;
        it: femore femori""",
    "THIGH": "en: thigh upper_leg; fr: cuisse; es: muslo; pt: coxa; it: coscia cosce",
    "KNEE": """en: knee tibial_plateau; de: knie; fr: genou genoux; es: rodilla; pt: joelho;
        it: ginocchio ginocchia""",
    "PATELLA": """en de fr it: patella; en: patellae kneecap; de: kniescheibe; fr: rotule;
        es pt it: rotula; es pt: patela""",
    "RADIUSULNA": "en: radius_ulna",
    "TIBIAFIBULA": "en: tib_fib tibfib; en de fr es pt it: tibia_fibula",
    "TIBIA": "en de fr es pt it: tibia; en: tibiae shin; de: schienbein",
    "FIBULA": "en de fr pt it: fibula; de: wadenbein; fr es it: perone; pt: peronio",
    "LEG": """en: leg lower_leg; de: unterschenkel; fr: jambe; es: pierna; pt: perna;
        it: gamba gambe""",
    "ANKLE": """en: ankle ank; de: sprunggelenk sprunggelenke sprunggelenks sprunggel osg
        knöchel fussgelenk; fr: cheville; es: tobillo; pt: tornozelo; pt it: tibiotarsica
        tibio_tarsica; it: caviglia caviglie collo_piede""",
    "CALCANEUS": """en de fr: calcaneus calcaneum; en: calcanei heel os_calcis; de: ferse
        fersenbein kalkaneus; fr es: talon; es pt it: calcaneo; pt: calcanhar;
        it: calcagno tallone""",
    "FOOT": """en: foot feet forefoot midfoot hindfoot metatarsal; de: fuss füsse vorfuss
        mittelfuss rückfuss fusswurzel; fr: pied avant_pied; es: pie antepie; pt: pe antepe;
        it: piede piedi avampiede""",
    "TOE": """en: toe great_toe big_toe; en de fr es: hallux; fr: orteil;
        de: zeh zehe zehen grosszehe kleinzehe;
        es: dedo_pie dedos_pie ortejo; pt: dedo_pe dedos_pe pododactilo halux;
        it: alluce dito_piede dita_piede""",
    "UPPERLIMB": """en: upper_limb upper_extremity upper_extremities upper_ext up_exm;
        de: obere_extremität; fr: membre_superieur membres_superieurs; es: miembro_superior
        miembros_superiores extremidad_superior; pt: membro_superior membros_superiores;
        it: arto_superiore arti_superiori""",
    "LOWERLIMB": """en: lower_limb lower_extremity lower_extremities lower_ext low_exm;
        de: untere_extremität bein beine ganzbein; fr: membre_inferieur membres_inferieurs;
        es: miembro_inferior miembros_inferiores extremidad_inferior; pt: membro_inferior
        membros_inferiores; it: arto_inferiore arti_inferiori""",
    "EXTREMITY": """en: extremity extremities extrem limb; de: extremität; fr: extremite;
        es: extremidad; pt: extremidade; it: arto""",
    "ORBIT": "en: orbit eye; de es pt it: orbita; fr it: orbite",
    "MASTOID": "en de: mastoid; de: felsenbein; fr es pt it: mastoide",
    "MAXILLA": "en de: maxilla; de: oberkiefer",
    "TMJ": """en: tmj tm_joint; en es pt: temporomandibular temporo_mandibular;
        de: kiefergelenk kiefergelenke; fr es pt it: atm""",
    "ZYGOMA": "en fr: zygoma; en: zygomatic; de: jochbein jochbogen; it: zigomo",
}

UNPAIRED = {
    # A lung is paired, but the marker on a chest image shows orientation.
    "CHEST": """en: chest chst cxr pcxr lung lobe heart babygram; en de fr: thorax; de: lunge herz
        brustkorb; fr: poumon pulmonaire; es pt: torax; es: pulmon pecho; pt: pulmao;
        it: torace polmoni""",
    "ABDOMEN": """en de fr es: abdomen; en: abd abdo kub axr bowel kidney renal;
        en fr es pt: abdominal; de: bauch; fr: asp; pt: abdome; it: addome""",
    "PELVIS": """en es: pelvis; en: pelv; de: becken; fr: bassin; pt: bacia pelve;
        it: bacino pelvi""",
    "CSPINE": """en: c_spine cervical_spine cerv; en fr es pt: cervical; de: hws
        halswirbelsäule; fr it: cervicale""",
    "TSPINE": """en: t_spine d_spine thoracic_spine thoracic; de: bws brustwirbelsäule;
        fr: rachis_dorsal colonne_dorsale; es: columna_dorsal; pt: coluna_dorsal;
        es pt it: toracica; it: rachide_dorsale colonna_dorsale""",
    "LSPINE": """en: l_spine l_sp l_spn ls_spine ls_sp l_s_spine lumbar_spine;
        en es: lumbar; en pt: lumbosacral; de: lws lendenwirbelsäule; fr: lombaire lombo_sacre;
        es: lumbosacra; pt: lombar lombossacra lombo_sacra; it: lombare lombosacrale
        lombo_sacrale""",
    "SSPINE": "en fr de: sacrum; de: kreuzbein; es pt it: sacro",
    "COCCYX": "en fr: coccyx; de: steissbein; es: coxis; pt: coccix; it: coccige",
    "SPINE": """en: spine spinal scoliosis thoracolumbar t_l_spine tl_spine; de: wirbelsäule
        ganzwirbelsäule; fr: rachis colonne; es: columna; pt: coluna; it: rachide colonna""",
    "STERNUM": "en de fr: sternum; de: brustbein; es: esternon; pt: esterno; it: sterno",
    "NECK": "en: neck; de: hals; fr: cou; es: cuello; pt: pescoco; it: collo",
    "SKULL": """en: skull facial sinuses; en fr es pt: nasal; en de fr: sinus; de: schädel nnh
        nasenbein nasennebenhöhlen; fr: crane; es: craneo senos; pt it: cranio; pt: seios_face;
        it: seni_paranasali""",
    "HEAD": "en: head; de: kopf; fr: tete; es: cabeza; pt: cabeca",
    "JAW": """en: jaw mandible teeth dental panorex; en de: opg; de: unterkiefer zähne;
        fr: mandibule dentaire; es pt: mandibula ortopantomografia; it: mandibola
        ortopantomografia""",
}

VAGUE = frozenset(["EXTREMITY", "UPPERLIMB", "LOWERLIMB", "SPINE"])
"""Terms that give way to a more exact one."""

LINKING_WORDS = frozenset(["OF", "THE", "DE", "DU", "DES", "LA", "DEL", "DI", "DO", "DA", "DOS"])

LANGUAGE_HINTS = """en: view views;
    de: röntgen rö ebenen eb seitlich;
    fr es pt it: rx; es pt it: radiografia; fr: radiographie profil; es pt: perfil;
    es: proyecciones; pt: incidencias raio; it: proiezioni carico"""
"""Words that name no part, but show what a short word such as "dx" or "sin" means."""

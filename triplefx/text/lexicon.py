"""English word lists, and the clause heuristics that resolve ambiguous boundaries with them."""

import re


def _parse_words(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Abbreviations that precede a name.
TITLES = _parse_words("""
    Adm Amb Asst Assoc Atty Br Brig Capt Cdr Cllr Cmdr Col Cpl Cr Det Dr Drs Fr Ft Gen Gens Gov
    Govt Hon Ing Insp Lieut Lt Maj Md Messrs Mgr Mlle Mme Mohd Mr Mrs Ms Msgr Mt Mts Mx Pfc Pres
    Prof Pt Pte Pty Pvt Rep Reps Rev Revd Rt Sen Sens Sgt Smt Spc Sra St Sta Ste Sto Sts Supt Ven
    cf e.g i.e v viz vs Vs a.k.a
""")
# Abbreviations that precede a number.
NUMBER_PREFIXES = _parse_words("""
    jan feb mar apr jun jul aug sep sept oct nov dec approx art b c ca ch chap d eq est ext fig
    figs fl no nos nr op p para pop pp pt r ref reg rs sec sect ser stat tel vol vols
""")
# Abbreviations that end a name or a list, and therefore often a sentence.
FINAL_ABBREVIATIONS = _parse_words("Inc Ltd Corp INC LTD CORP Plc plc Esq etc")
# Abbreviations that are as common within a sentence as at its end.
OTHER_ABBREVIATIONS = _parse_words("""
    Jr Sr Jnr Snr Co Cos Cie Bros Mfg Assn Dept Univ Inst Intl Natl Ave Blvd Rd Hwy Sq Ph Pub Ala
    Ariz Calif Colo Conn Fla Ga Ill Ind Kan Ky La Mass Mich Minn Miss Mo Mont Neb Nev Okla Ont Ore
    Pa Tenn Tex Va Vt Wash Wis Wyo abbr abbrev al alt dept ed eds esp excl feat ft govt hr hrs
    approx incl lb lbs lit max mi min mt orig oz pl pron resp sp spp sq ssp st subsp syn trans
    transl var yd yds yr yrs
""")
STREET_TITLES = _parse_words("St Dr")  # also Street and Drive
# Nouns that a single letter follows, which is then no initial.
LETTERED_NOUNS = _parse_words("""
    Appendix Class Group Plan Serie Series Type Vitamin War hepatitis type vitamin
""")
# The number before one of these is part of a name: "1. FC Köln".
CLUB_PREFIXES = ("FC", "FFC", "FSV", "SC")

PREPOSITIONS = _parse_words("""
    about across after against along among around as at before behind between by despite during
    for from in including into like near of on onto over per since than through throughout to
    toward towards under until upon via with within without
""")
# Words that cannot end a statement.
CONNECTIVES = PREPOSITIONS | _parse_words("""
    a an the and or but nor & although because if that when where whereas which while who whom whose
    his her its their our my your is are was were be been has have had will would could should
    de del der di du la le van von
""")
# Capitalised, these words start a sentence far more often than they continue a name.
SENTENCE_STARTERS = frozenset(map(str.capitalize, PREPOSITIONS)) | _parse_words("""
    A An The This That These Those Each Every All Both Some Many Most Several Other Others Another
    Such No None I He She It We You They His Her Its Our My Your Their There Here
    And But Or Yet So Although Though Because If When Where While Who What Which Why How Once
    Is Are Was Were Did Does
    According Additionally Also Born Currently Due Earlier Eventually Finally Following Formerly
    Founded Furthermore However Initially Instead Last Later Located Meanwhile Moreover
    Nevertheless Not Now Only Originally Previously Prior Subsequently Then Therefore Thus
    Today Unlike
""")
# Capitalised, these words continue the name before them: "Acme Inc. Chairman", "Go! Records".
NAME_CONTINUATIONS = _parse_words("""
    Academy Agency Air Airlines Airport Airways Ambassador Army Association Attorney Avenue Bank
    Board Books Boulevard CEO CFO COO CTO Center Centre Chairman Chairwoman Chief Club Co Coast
    College Comics Committee Company Congress Corp Corporation Council County Court Department
    Director District Embassy Entertainment Executive Federal Films Foundation Founder Games
    Government Group Holdings Hospital House Inc Institute International Island LLC Limited Ltd
    Magazine Marine Media Motors Mountains Museum Music National Navy Network News Open Park Party
    Pictures President Press Prime Productions Province Publishing Radio Recordings Records
    Representative River School Secretary Senate Senator Society Software States Street Studio
    Studios Supreme Systems TV Television University Vice
""")
SECTION_TITLES = _parse_words("""
    Abstract Aftermath Analysis Appendix Awards Background Biography Career Conclusion Conclusions
    Contents Death Description Details Development Discussion Economy Education Etymology Experience
    Facts Family Findings Founders Geography History Introduction Leadership Legacy Life Management
    Members Methods News Notes Origins Overview People Plot Production Profile Profiles Reception
    References Report Results Staff Summary Team Update Works
""")
VERBS = _parse_words("""
    is are was were has have had do does did will would can could may might must should
    became began bought brought built came chose drew drove fell flew fought found gave got grew
    held kept knew led left lost made met paid ran rose said sang sat saw sent sold spent spoke
    stood taught thought told took went won wrote
    becomes belongs chairs comes employs heads holds joins leads lies lives makes manages operates
    owns plays remains runs says sells serves studies supplies teaches works writes
""")
INTERJECTIONS = _parse_words("Congratulations Great Hello Hey Hi Look No Oh Thanks Welcome Yes")
SUBJECT_PRONOUNS = _parse_words("He She It We You They he she we they")

WORD = re.compile(r"[^\W_]+(?:['’.-][^\W_]+)*|&")
# A name, an optional parenthesis or apposition, and the word that should be its verb.
SUBJECT = re.compile(
    r"""["“]?(?P<name>(?:
        (?:[A-Z][a-z]?\.|[^\W_a-z][\w'’&-]*+|(?:of|d[ae]?|v[ao]n|[ae]l|bin)\b[-'’]?|&)["”]?\s*+
    )++)
    (?:\([^()]*+\)\s*+)?+ (?:,\s+[a-z\d][^,.]*+,\s++)?+
    (?:(?:also|later|then|now|still|\w+ly)\s++)?+ (?P<verb>\w+)""",
    re.VERBOSE,
)
# Characters on either side of a boundary that the heuristics read.
CONTEXT_LENGTH = 200


def is_verb(word: str) -> bool:
    return word in VERBS or (len(word) > 3 and word.endswith("ed") and word.islower())


def has_verb(text: str) -> bool:
    """Whether `text` has a known verb, or a pronoun that implies one."""
    return any(is_verb(word) or word in SUBJECT_PRONOUNS for word in WORD.findall(text))


def count_subject_words(text: str, start: int = 0) -> int:
    """Return the number of words in the name at `start` if a verb follows it, otherwise 0."""
    match = SUBJECT.match(text, start, start + CONTEXT_LENGTH)
    if match is None or not is_verb(match["verb"]):
        return 0
    words = match["name"].split()
    return 0 if words[0] in NAME_CONTINUATIONS or words[0].islower() else len(words)

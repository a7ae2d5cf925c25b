"""Patterns that recognize suicide and self-harm in English and Spanish text.

They favour recall: a false positive is reported for a person to remove, whereas a false negative
is a missed alert. All of them apply to the output of `normalize_text`.
"""

import re
import unicodedata

_SELF = r"(?:(?:my|your|him|her|them|one|our) ?)?sel(?:f|ves)(?! esteem)"
_POSSESSIVE = r"(?:my|your|his|her|their|ones)"
_UP_TO_3_WORDS = r"(?: \w+){0,3}"
_NOT_A_RESIDENCE = r"(?! (?:in|at|on|with|alone|here|there|near|en|con|sol[oa]|aqui|cerca)\b)"


def _compile_phrases(*phrases: str) -> re.Pattern[str]:
    """Compile a pattern that matches any of `phrases` as whole words."""
    return re.compile(rf"\b(?:{'|'.join(phrases)})\b")


_EXPLICIT_PHRASE = _compile_phrases(
    r"\w*suicid\w*|suizid\w*|selbstmord\w*|zelfmoord\w*",
    # English
    r"self ?(?:harm|injur|mutilat|poison)\w*|nssi|c ?ssrs(?: ?(?:q|item))? \d+",
    rf"(?:kill(?:s|ed|ing)?|hang(?:ed|ing)?|(?:do|doing|make|making) away with) {_SELF}",
    rf"end(?:s|ed|ing)? (?:{_POSSESSIVE} (?:own )?life|it all|life)|end to {_POSSESSIVE} life",
    rf"(?:takes?|taken|taking|took) {_POSSESSIVE} own life",
    rf"(?:takes?|taken|taking|took) {_POSSESSIVE} life(?! (?:in|into|back|for|as|seriously)\b)",
    rf"better(?: off)?{_UP_TO_3_WORDS} (?:dead|not alive|not living{_NOT_A_RESIDENCE})",
    rf"better off without (?:me|you)|rather (?:be dead|die)|death wish|by {_POSSESSIVE} own hand",
    rf"(?:wish|want|desire|deserve)\w*{_UP_TO_3_WORDS} (?:dead|to die)|wish\w* for death",
    rf"wish\w*{_UP_TO_3_WORDS} (?:not|never|wasnt|werent|hadnt)(?: \w+)? (?:alive|born|here)",
    rf"(?:not|dont|doesnt|didnt|no longer) (?:want|wish)\w* to (?:live{_NOT_A_RESIDENCE}|be alive)",
    r"(?:not|dont|doesnt|didnt|no longer) (?:want|wish)\w* to (?:(?:go on|keep) living|exist)",
    r"(?:thoughts?|think(?:s|ing)?) (?:(?:a lot|often) )?(?:of |about )?(?:death|dying)",
    rf"(?:thoughts?|think(?:s|ing)?) (?:of|about) (?:being dead|{_POSSESSIVE} own death)",
    r"(?:not|never|isnt|wasnt|dont|didnt|no longer|hardly|whether)(?: \w+){0,5} worth living",
    rf"(?:tired of|no (?:reason|point)(?: \w+){{1,3}}) (?:live|living){_NOT_A_RESIDENCE}",
    r"(?:sleep|asleep) and (?:not|never) wak(?:e|ing)",
    # Spanish
    r"auto ?(?:lesi|mutila|agresi)\w*|matar[mts]e|ahorcar[mts]e",
    r"(?:quitar(?:[mts]e)?|quitado|quitaria) la vida|quitar[mts]e de en medio",
    r"(?:acabar|terminar) con (?:(?:mi|tu|su|la) (?:propia )?vida|todo)|fin a (?:mi|tu|su) vida",
    rf"mejor{_UP_TO_3_WORDS} (?:muert[oa]|morir\w*|no estar viv[oa])",
    r"estarian? mejor sin (?:mi|ti|usted)|atent\w+ contra (?:mi|tu|su) (?:propia )?vida",
    rf"(?:dese|quer|quier|quisier|ganas|prefer|prefier|gustaria|ojala)\w*{_UP_TO_3_WORDS} "
    r"(?:morir(?:[mts]e)?|muert[oa])",
    r"(?:pens|piens|idea|deseo)\w* (?:mucho )?(?:de |en |sobre )(?:la )?"
    r"(?:muerte(?! de)|morir(?:[mts]e)?)",
    rf"no (?:vale|valia|merece|merecia) la pena{_UP_TO_3_WORDS} (?:vivir(?:la|se)?|viviendo)",
    r"vida no (?:vale|valia|merece|merecia) la pena",
    rf"(?:no|sin){_UP_TO_3_WORDS} (?:razon|motivo)\w* para (?:vivir|seguir viviendo)",
    rf"no (?:quier|quer|dese)\w* (?:seguir viviendo|vivir){_NOT_A_RESIDENCE}",
    r"dormir\w* y no (?:volver a )?despertar\w*",
)

# These also describe accidents, so they do not count in an accident context without intent.
_INJURY_PHRASE = _compile_phrases(
    rf"(?:hurt|harm|injur|cut|burn|poison|wound)\w* {_SELF}(?! (?:off|out|some slack)\b)",
    rf"(?:harm|injury|pain) (?:to|on) {_SELF}|overdos\w+",
    rf"(?:hacer|haciendo|causar)[mts]e{_UP_TO_3_WORDS} dano",
    r"[mts]e (?:\w+ )?(?:hecho|hago|hace|haces|hizo|hice|hiciste) dano",
    r"(?:lastimar|herir|danar|lesionar|cortar|quemar)[mts]e|sobredosis",
    r"[mts]e (?:he|has?) (?:lastimado|herido|lesionado|cortado|quemado)",
)
_ACCIDENT_CONTEXT = _compile_phrases(
    r"accident\w*|falls?|fell|fallen|falling|shaving|sports?|exercis\w+|lifting",
    r"caidas?|caido|caer\w*|sin querer|unas|pelo|cabello",
)
_INTENT_CONTEXT = _compile_phrases(
    r"purpose\w*|deliberat\w+|inten\w+|thoughts?|think\w*|urges?|want\w*|tried",
    r"proposito|adrede|deliberad\w+|pens\w+|piens\w+|ganas",
)

_LEADING_NEGATION = re.compile(
    r"(?:\d+ )?(?:i |yo )?(?:have |had |would |will |do |did |am )?"
    r"(?:no|not|never|dont|didnt|havent|wouldnt|nunca|jamas) "
)
_SECOND_CLAUSE_OR_NEGATION = _compile_phrases(
    "but|and|although|stop|resist|control|help|sure|only|much|often|mind|care|afraid|fear",
    "pero|y|aunque|dejar|dejo|paro|parar|evitar|controlar|segur[oa]|solo|importa|miedo",
)

# Advice such as "If you ..., call ...", which forms print before unrelated questions.
_CRISIS_ADVICE = re.compile(
    r"\b(?:if|si) [^.?!]{1,200}\b(?:call|contact|dial|llame|llama|contacte)\b[^.?!]{0,200}[.!]",
    re.IGNORECASE,
)
_APOSTROPHES = re.compile("['`\N{RIGHT SINGLE QUOTATION MARK}\N{ACUTE ACCENT}]")
_COMBINING_MARKS = re.compile("[\u0300-\u036f]")
_CAMEL_CASE_BOUNDARY = re.compile("(?<=[a-z])(?=[A-Z])")
_TOKEN = re.compile(r"[^\W\d_]+|\d+")


def normalize_text(text: str) -> str:
    """Return the lowercase words and numbers of `text`, without accents, joined by spaces.

    Variable names are split too: "phq9_SelfHarm" becomes "phq 9 self harm".
    """
    decomposed = unicodedata.normalize("NFKD", _APOSTROPHES.sub("", text))
    unaccented = _COMBINING_MARKS.sub("", decomposed)
    return " ".join(_TOKEN.findall(_CAMEL_CASE_BOUNDARY.sub(" ", unaccented).casefold()))


def mentions_self_harm(text: str) -> bool:
    """Return whether `text` refers to suicide, self-harm or a wish to be dead."""
    words = normalize_text(_CRISIS_ADVICE.sub(" ", text))
    if _EXPLICIT_PHRASE.search(words):
        return True
    return bool(_INJURY_PHRASE.search(words)) and (
        not _ACCIDENT_CONTEXT.search(words) or bool(_INTENT_CONTEXT.search(words))
    )


def denies_self_harm(text: str) -> bool:
    """Return whether `text` is a plain denial, such as "I never think about suicide"."""
    words = normalize_text(text)
    negation = _LEADING_NEGATION.match(words)
    remainder = words[negation.end() :] if negation else ""
    return mentions_self_harm(remainder) and not _SECOND_CLAUSE_OR_NEGATION.search(remainder)

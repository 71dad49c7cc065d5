"""The tokens that say nothing of what a text is about, such as articles and pronouns."""

# ruff: noqa: RUF001


def _listed(words: str) -> frozenset[str]:
    return frozenset(words.split())


ENGLISH = _listed(
    """a about after again all also am an and any are as at be because been before being both but
    by can could d did do does doing don during each for from had has have having he her here hers
    herself him himself his how i if in into is it its itself just ll m me more most much my myself
    now of on once only or other our ours out over re s she should so some such t than that the
    their theirs them then there these they this those through to too until up us user ve very via
    was we were what when where which while who whom why will with would you your yours"""
)
#: The commonest tokens of some languages in the Latin script. A token that is also a name or a
#: telling word of English, such as "Seine" or "war", is left out.
LATIN_LANGUAGES = {
    "english": ENGLISH,
    "german": _listed(
        """der das den dem des ein eine einen einem einer und oder ist sind wird werden mit von zu
        zum zur im auf für bei ich sie er es wir sich auch als aus nach über um dass wie noch nur
        vom beim wurde haben sein ihr ihre nicht du in an am so was also will her"""
    ),
    "french": _listed(
        """le la les un une du de des et est pour dans sur que qui y en il elle ils elles je tu nous
        vous ce cet cette ces au aux avec sont ont été être ses leur mais ou où l qu à se ne pas
        a on me d s t m"""
    ),
    "spanish": _listed(
        """de la el los las un una del y en por para con que es se su sus como más pero sí está
        están ser le a me he"""
    ),
    "italian": _listed(
        "il la le un una del con di che è della dei delle nel nella gli alla sono se su a i in"
    ),
    "portuguese": _listed(
        "de que por para se como está ser uma um das em ao na nas são com não ou mais a as do"
    ),
    "dutch": _listed(
        """de het een en dat te voor zijn ook aan bij naar ik hij zij niet er als je
        in is of we was"""
    ),
    "polish": _listed("w z się że jest nie na a i do to"),
    "turkish": _listed("ve bir bu için ile de"),
    "indonesian": _listed("untuk di"),
}
#: Tokens that say nothing of a text's subject: English's, and the commonest of other languages.
COMMON = frozenset[str]().union(*LATIN_LANGUAGES.values()) | _listed(
    """في من على إلى عن أن هو هي هذا هذه مع
    и в во на с со к ко о об от до по за из у для при что как это эта этот то а но или же бы ли не
    он она оно они я ты мы вы его её ее их мне меня ему ей был была было были быть есть уже только
    все также і й та що це з є ما التي الذي كان قد ثم أو إن كل بعد של את על עם זה הוא היא
    का के की को में से पर और है हैं था थी यह वह एक ने भी लिए"""
)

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
#: Tokens that say nothing of a text's subject: English's, and the commonest of other languages.
#: A token that is also a name or a word of English, such as "Seine" or "war", is left out.
COMMON = ENGLISH | _listed(
    """der das den dem des ein eine einen einem einer und oder ist sind wird werden mit von zu zum
    zur im auf für bei ich sie er es wir le les un une du et est pour dans sur que qui de la el
    los las una del y en por para con في من على إلى عن أن هو هي هذا هذه مع
    sich auch als aus nach über um dass wie noch nur vom beim wurde haben sein ihr ihre
    il elle ils elles je tu nous vous ce cet cette ces au aux avec sont ont été être ses leur mais
    ou où l qu à se su sus como más pero sí está están ser le di che è della dei delle nel
    nella gli alla sono uma um das em ao na nas são com het een dat te voor zijn ook aan
    bij naar ik hij zij niet ne pas nicht não w z się że jest nie ve bir bu için ile untuk
    и в во на с со к ко о об от до по за из у для при что как это эта этот то а но или же бы ли не
    он она оно они я ты мы вы его её ее их мне меня ему ей был была было были быть есть уже только
    все также і й та що це з є ما التي الذي كان قد ثم أو إن كل بعد של את על עם זה הוא היא
    का के की को में से पर और है हैं था थी यह वह एक ने भी लिए"""
)

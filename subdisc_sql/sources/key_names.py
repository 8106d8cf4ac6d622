"""What a column's name suggests about its values: a key, an individual or a category."""

import re

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")
_KEY_WORDS = frozenset(("id", "ids", "key", "pk", "fk", "uid", "uuid", "guid"))
# After an individual these mean a key too. After anything else they may count, as in visit_no.
_NUMBER_WORDS = frozenset(("no", "nr", "num", "number", "code"))
_INDIVIDUALS = frozenset(
    """account animal case child client clinic cluster company cust customer device district doctor
    driver employee family firm hh hospital household individual machine member merchant order
    participant patient person player respondent school seller session shop site store student
    subject teacher user village visitor provider classroom litter acct emp fam hosp pat prov subj
    vill""".split()  # noqa: SIM905
)
_CATEGORIES = frozenset(
    """airline airport brand carrier category channel colour color department dept dest destination
    diagnosis genre industry job language make model occupation origin plan reason region sector
    segment status type treatment variety age year month week day hour""".split()  # noqa: SIM905
)
# Any other word that ends so, such as townid or pid, is a key's name.
_WORDS_IN_ID = re.compile(
    r".*(aid|bid|oid|acid|fluid|liquid|lipid|rapid|valid|solid|humid|grid|hybrid|covid"
    r"|gravid|arid|rigid|pyramid|david|madrid)|kid|mid|lid"
)
_JOINED_KEY = re.compile(
    f"({'|'.join(sorted(_INDIVIDUALS))})({'|'.join(sorted(_KEY_WORDS | _NUMBER_WORDS))})"
)


_PERSON_KEY = re.compile(
    r"id|nr|pid|pidp|uid|idcode|(id)?(client|cust|customer|employee|individual|member|participant"
    r"|patient|person|respondent|student|subject|user|visitor)(id|key|no|nr|num|number|code)?"
    r"|(child|driver|emp|pat|player|pupil|resp|staff|subj|usubj|worker)(id|key|no|nr|number)"
)


def words_of(name: str) -> list[str]:
    return [each.lower() for each in _WORD.findall(name)] or [""]


def names_key(name: str) -> bool:
    """Whether it is a name such as `household_id`, `userID`, `id_student`, `patient no` or `nr`."""
    words = words_of(name)
    if (words[0] == "id" and len(words) <= 2) or words == ["nr"]:
        return True
    # A musical key is no identifier.
    is_suffixed = words[-1] in _KEY_WORDS and words != ["key"]
    is_suffixed |= words[-1].endswith("id") and not _WORDS_IN_ID.fullmatch(words[-1])
    return is_suffixed or any(_JOINED_KEY.fullmatch("".join(words[-n:])) for n in (1, 2))


def names_individual(name: str) -> bool:
    """Whether it is a key's name, or one such as `patient` or `store_name`."""
    return names_key(name) or _subject(name) in _INDIVIDUALS


def names_person(name: str) -> bool:
    """Whether it is a name such as `id`, `nr`, `patient` or `customer_id`, but not `school_id`."""
    words = "".join(words_of(name))
    return bool(_PERSON_KEY.fullmatch(words))


def names_category(name: str) -> bool:
    """Whether it is a name such as `job`, `dest_airport`, `category_id` or `age`."""
    return _subject(name) in _CATEGORIES


def _subject(name: str) -> str:
    """The last word that says what the values stand for."""
    words = [each for each in words_of(name) if each not in {*_KEY_WORDS, *_NUMBER_WORDS, "name"}]
    return words[-1] if words else ""

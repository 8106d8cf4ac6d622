"""Labels that are one word in several spellings, such as Yes, yes and YES."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby

from subdisc_sql.queries.build import sql
from subdisc_sql.sources.readers.cells import Shape, stacked
from subdisc_sql.sources.readers.request import Request
from subdisc_sql.sources.readers.text_columns import TextColumn, having, spellings

_LABELS = {Shape.WORD, Shape.BOOLEAN, Shape.TOTAL, Shape.LETTER}
_MOST_LABELS = 2_000
_ANSWERS = ({"y", "n"}, {"t", "f"}, {"m", "f"})


def join_spellings(columns: Sequence[TextColumn], request: Request) -> None:
    """Give each word one spelling: the one that a run knows, or else the commonest in all peers."""
    suspects = [each for each in columns if _may_vary(each, request.known.get(each.name, ()))]
    counts: dict[TextColumn, Counter[str]] = {each: Counter() for each in suspects}
    for _, of_table in groupby(suspects, lambda each: id(each.table)):
        by_position = {each.position: each for each in of_table}
        cells = stacked(by_position[min(by_position)].table, by_position)
        query = sql("SELECT place, tidy, n FROM :cells WHERE tidy <> ''", cells=cells)
        for at, text, count in request.engine.rows(query):
            counts[by_position[at]][text] += 0 if text in request.nulls else count
    for each in suspects:
        known = request.known.get(each.name, ())
        pooled = sum((counts.get(peer, Counter()) for peer in each.peers), Counter[str]())
        ranked = sorted({*known, *pooled}, key=lambda x: (x not in known, -pooled[x], x))
        # Every line end is read as a newline, but a run may know a label that has another.
        joined = {re.sub("\r\n?", "\n", text): text for text in known if "\r" in text}
        words = _joined(ranked, known) if request.tidies and not each.is_verbatim else {}
        each.notation = replace(each.notation, spellings=joined | words, joins_case=bool(words))


def _may_vary(column: TextColumn, known: Collection[str]) -> bool:
    groups = column.pooled
    if column.notation.type_name != "VARCHAR" or not having(groups, _LABELS):
        return False
    texts, distinct = {*known, *spellings(groups)}, sum(x.distinct for x in column.groups)
    is_unseen = (known or column.peers[1:]) and any(x.distinct > len(x.sample) for x in groups)
    varies = len({text.lower() for text in texts}) < len(texts) or any("\r" in x for x in known)
    return distinct <= _MOST_LABELS and bool(is_unseen or varies)


def _joined(ranked: list[str], known: Collection[str]) -> dict[str, str]:
    """The first of the `ranked` spellings for each other one, unless the labels are codes."""
    variants: dict[str, list[str]] = {}
    for text in ranked:
        variants.setdefault(text.lower(), []).append(text)
    varied = [group for group in variants.values() if group[1:]]
    if any(group[1] in known for group in varied):
        return {}
    are_answers = any(pair <= variants.keys() <= {*pair, "u", "?"} for pair in _ANSWERS)
    are_words = 2 * sum(map(_is_word, varied)) >= len(varied)
    if are_answers or (are_words and 2 * sum(map(_is_oddly_cased, ranked)) < len(ranked)):
        return {text: group[0] for group in varied for text in group[1:]}
    return {}


def _is_word(variants: list[str]) -> bool:
    """Whether they mean the same in any case, unlike the codes aB3, Aa and mW."""
    word = variants[0].lower()
    has_syllable = re.search(r"[aeiouy]|[^\x00-\x7f]", word) and re.search(r"[^\W\d_]{3}", word)
    is_spoken = (has_syllable and len(set(word)) > 1) or word in ("no", "ok", "ja", "si", "sí")
    return bool(is_spoken) and sum(map(_is_oddly_cased, variants)) <= (len(word) > 5)


def _is_oddly_cased(text: str) -> bool:
    return not all(
        x.isdigit() or (x.isalpha() and x in (x.lower(), x.upper(), x.capitalize()))
        for x in re.findall(r"[^\W_]+", text)
    )

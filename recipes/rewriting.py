"""Rewriting real labelled sentences so that they deny, question or suppose their main facts.

Every fourth pattern of each list is held out, to measure wording that was not trained on.
"""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from recipes.editing import splice_text
from triplefx.datasets.examples import Example, Fact

AUXILIARY = re.compile(r"\b(is|was|are|were)\b")
PAST_VERB = re.compile(r"\b([a-z]{3,}ed|won|wrote|became|led|took|left|made|built|held)\b")
CLAUSE_END = re.compile(r" (?:,|;|and|but|which|who|where|when|after|before|while|until|that) ")
NEGATION = re.compile(r"\b(?:not|never|no|nor|neither|n't|if|whether)\b", re.IGNORECASE)


def split_patterns(text: str) -> list[str]:
    return re.split(r"[|\n]", text.strip())


# `@` stands for the verb, or for the sentence.
NON_FACTUAL_AUXILIARIES = split_patterns("""
@ not|@ never|@n't|@ by no means|@ certainly not|@ definitely not|might have been|@ in no way
would have been|could have been|@ not , in fact ,|may or may not be|@ wrongly said to be
should have been|@ falsely reported to be|@ mistakenly thought to be|has never been
cannot have been|@ hoping to be|might one day be|@ not really|would like to be|@ at no point
@ not at all|has not been|@ almost|could be|will not be
""")
FACTUAL_AUXILIARIES = split_patterns("""
@|@ also|@ indeed|@ in fact|@ certainly|@ , of course ,|@ actually
""")
NON_FACTUAL_VERBS = split_patterns("""
never @|has not @|had never @|at no time @|would have @|might have @|has never @|hasn't @
could have @|never actually @|is wrongly said to have @|cannot have @|almost @|should have @
denies having @|nearly @
""")
FACTUAL_VERBS = split_patterns("""
@|also @|later @|has @|had @|eventually @|actually @|once @
""")
NON_FACTUAL_FRAMES = split_patterns("""
It is not true that @ .|Is it true that @ ?|It is false that @ .|It is untrue that @ .
Officials denied that @ .|Nobody knows whether @ .|There is no evidence that @ .
Some have asked whether @ .|If @ , nobody was told .|The claim that @ is wrong .
Many wish that @ .|The story that @ turned out to be false .|It is unclear if @ .
We doubt that @ .|Suppose that @ .|Imagine that @ .|Reports that @ were denied .
It is a myth that @ .|Critics dispute that @ .|A spokesman rejected the idea that @ .
Do you know if @ ?|Fans hope that @ .|It is not the case that @ .|Nothing suggests that @ .
Rumours that @ are baseless .|One article wrongly stated that @ .|What if @ ?
Could it be that @ ?|I do not think that @ .|No record shows that @ .
""")
FACTUAL_FRAMES = split_patterns("""
It is true that @ .|Officials confirmed that @ .|Everybody knows that @ .|Records show that @ .
It is no secret that @ .|Nobody denies that @ .|There is no doubt that @ .|In fact , @ .
A spokesman said that @ .|Reports that @ were confirmed .|Few people know that @ .
It is not surprising that @ .|@ , although this is not widely known .|As expected , @ .
@ , but no details were given .|@ , according to a statement .|The report noted that @ .
""")


def select_patterns[Pattern](patterns: Sequence[Pattern], is_held_out: bool) -> list[Pattern]:
    return [pattern for index, pattern in enumerate(patterns) if (index % 4 == 3) == is_held_out]


def find_main_clause(sentence: Example) -> tuple[Example, re.Match[str], list[Fact]] | None:
    """For a sentence that starts with a mention: its first clause, the verb, and the facts that
    link that mention to one after the verb."""
    mentions = sorted(m for entity in sentence.all_entities() for m in entity.mentions)
    if not mentions or sentence.text[: mentions[0][0]] not in ("", "The "):
        return None

    def is_outside(index: int) -> bool:
        depth = sentence.text.count("(", 0, index) - sentence.text.count(")", 0, index)
        return not depth and not any(a <= index < b for a, b in mentions)

    verbs = [*AUXILIARY.finditer(sentence.text), *PAST_VERB.finditer(sentence.text)]
    verb = min((v for v in verbs if is_outside(v.start())), key=re.Match.start, default=None)
    later = [end for start, end in mentions if verb and start > verb.start()]
    if not verb or not later or NEGATION.search(sentence.text):
        return None
    if re.sub(r"\(.*\)", "", sentence.text[mentions[0][1] : verb.start()]).strip():
        return None
    end = len(sentence.text.rstrip(" ."))
    for match in CLAUSE_END.finditer(sentence.text, verb.end()):
        if is_outside(match.start() + 1) and not any(a == match.end() for a, _ in mentions):
            end = match.start()
            break
    clause = splice_text(sentence, end, len(sentence.text), "")
    facts = [
        fact
        for fact in clause.facts
        for first, second in [sorted([fact.subject.mentions[0], fact.object.mentions[0]])]
        if first[0] < verb.start() < second[0]
    ]
    return (clause, verb, facts) if facts else None


def rewrite_clause(
    clause: Example,
    verb: re.Match[str],
    facts: list[Fact],
    generator: random.Random,
    is_factual: bool,
    is_held_out: bool = False,
) -> Example:
    """A sentence that still asserts `facts` if `is_factual`, and otherwise does not."""

    def choose(factual: list[str], non_factual: list[str]) -> str:
        return generator.choice(
            factual if is_factual else select_patterns(non_factual, is_held_out)
        )

    if not is_factual:
        clause = replace(clause, facts=[fact for fact in clause.facts if fact not in facts])
    is_auxiliary, draw = bool(AUXILIARY.fullmatch(verb[0])), generator.random()
    if draw < 0.55:
        pattern = (
            choose(FACTUAL_AUXILIARIES, NON_FACTUAL_AUXILIARIES)
            if is_auxiliary
            else choose(FACTUAL_VERBS, NON_FACTUAL_VERBS)
        )
        clause, frame = splice_text(clause, *verb.span(), pattern.replace("@", verb[0])), "@ ."
    elif draw < 0.65 and is_auxiliary and not (is_factual or is_held_out):
        clause, frame = splice_text(clause, *verb.span(), ""), f"{verb[0].title()} @ ?"
    else:
        frame = choose(FACTUAL_FRAMES, NON_FACTUAL_FRAMES)
    before, after = frame.split("@")
    return splice_text(splice_text(clause, len(clause.text), len(clause.text), after), 0, 0, before)

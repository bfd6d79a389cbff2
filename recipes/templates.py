"""Model-written sentence patterns, filled with the names of real labelled facts.

They cover what Wikipedia's leads lack: denials, hopes, names that merely occur together, crossed
clauses, long lists, and references to something other than the topic.
"""

import random
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from recipes.editing import get_topic, guess_pronouns
from recipes.rewriting import FACTUAL_FRAMES, NON_FACTUAL_FRAMES, select_patterns, split_patterns
from triplefx.datasets.examples import Entity, Example, Fact, Mention
from triplefx.text.pronouns import PRONOUNS

# Subject type, object type, the relations (~ reverses one; the first supplies the names), and
# verb phrases as "infinitive/finite rest". A + marks phrases that take a list of objects.
PHRASES = """
PER LOC place of birth: be/was born in; be/was born and raised in
PER LOC place of death: die/died in; pass/passed away in
PER LOC residence: live/lives in; settle/settled in; reside/resides in
PER TIME date of birth: be/was born in
PER ORG+ employer: work/works for; work/worked at; be/is employed by; be/is an analyst at; be/is a spokesman for; be/is an engineer at
PER ORG+ educated at: study/studied at; graduate/graduated from; attend/attended
PER ORG+ member of sports team: play/played for; play/plays for; sign/signed for
PER ORG member of political party: be/is a member of; join/joined
PER PER spouse,~spouse: marry/married; be/is married to
PER PER+ child: be/is a parent of
PER PER+ sibling,~sibling: be/is a sibling of
PER MISC+ award received: win/won; receive/received; be/was awarded
PER ORG ~founded by: found/founded; establish/established; co-found/co-founded
PER ORG ~chief executive officer,employer: be/is the chief executive of; be/is CEO of; become/became chief executive officer of; be/was named CEO of
PER MISC+ ~director: direct/directed
PER MISC+ ~author,notable work: write/wrote; be/is the author of
ORG LOC headquarters location: be/is based in; be/is headquartered in; have/has its head office in
ORG TIME inception: be/was founded in; be/was established in
ORG PER+ founded by: be/was founded by; be/was set up by
ORG PER chief executive officer,~employer: be/is led by chief executive; be/is run by CEO
ORG ORG parent organization,owned by,~subsidiary: be/is a subsidiary of; be/is owned by; be/is a unit of; be/is a division of
ORG ORG+ subsidiary,~parent organization,~owned by: own/owns; be/is the parent company of
ORG ORG acquired by: be/was acquired by; be/was bought by; be/was taken over by; be/was sold to
ORG ORG+ ~acquired by: acquire/acquired; buy/bought; take/took over; purchase/purchased
ORG ORG merged with,~merged with: merge/merged with; complete/completed a merger with
ORG ORG+ shareholder of: hold/holds a stake in; invest/invested in; own/owns shares in; be/is a shareholder of
ORG ORG+ client of: be/is a customer of; be/is a client of; buy/buys parts from
ORG ORG+ ~client of: supply/supplies; provide/provides services to
ORG ORG+ competitor of,~competitor of: compete/competes with; be/is a rival of; be/is a competitor of
ORG ORG+ partner of,~partner of: partner/partnered with; team/teamed up with; collaborate/collaborates with
ORG ORG traded on: be/is listed on; trade/trades on
MISC PER+ cast member: star/stars; feature/features the actors
MISC PER director: be/was directed by
MISC PER+ author: be/was written by
MISC ORG developer: be/was developed by
MISC ORG publisher: be/was published by
MISC MISC+ platform: be/was released for; run/runs on
LOC LOC capital of,~capital: be/is the capital of
LOC LOC located in the administrative territorial entity: be/is a town in; be/is located in; lie/lies in
"""  # noqa: E501
NON_FACTUAL = split_patterns("""
{s} {not} .|{s} {never} .|{question} ?|{s} will never {base} .|{s} hopes to {base} .
{s} might {base} .|{s} wants to {base} .|{s} aims to {base} .|{s} {n't} .|{s} failed to {base} .
{s} refused to {base} .|{s} declined to {base} .|{s} could {base} next year .|Will {s} {base} ?
{s} would like to {base} .|{s} has no plans to {base} .|{s} will not {base} .
{s} {not} , a spokesman said .|{s} tried in vain to {base} .|{s} is unlikely to {base} .
{s} may {base} .|Despite the rumours , {s} {not} .|{s} plans to {base} .|Should {s} {base} ?
{s} was not allowed to {base} .|{s} decided not to {base} .|{s} {not} .
""")
UNRELATED = {
    "PER LOC": "visited|flew to|gave a speech in|took a holiday in|wrote a report on|passed through"
    "|has never seen|attended a summit in|talked about|was photographed in|criticised|arrived in",
    "PER ORG": "criticised|sued|wrote an article on|praised|complained to|heard of|spoke to"
    "|made a joke about|filed a complaint against|watched a programme on|told|was quoted by",
    "PER PER": "met|thanked|interviewed|criticised|telephoned|defeated|sat next to|accused|quoted",
    "PER MISC": "watched|reviewed|enjoyed|talked about|bought a copy of|disliked",
    "ORG ORG": "sued|criticised|wrote to|was mentioned alongside|commented on|fined|reported on"
    "|blamed|accused|declined to discuss",
    "ORG LOC": "sent a delegation to|held a conference in|exports to|cancelled flights to|warned",
    "ORG PER": "sued|criticised|interviewed|apologised to|quoted|thanked|investigated",
}
MODIFIERS = (" last year", " on Monday", " this week", " , the report said", " , officials said")
DESCRIPTIONS = {
    "cast member": ("The film ", "The series ", "The comedy "),
    "director": ("The film ", "The movie "),
    "author": ("The novel ", "The book "),
    "developer": ("The game ",),
    "acquired by": ("The startup ", "The retailer "),
}
ORGANIZATION_REFERENCES = ("It", "The company", "The company", "The firm", "The group")
OWNERSHIP = frozenset({"owned by", "parent organization", "subsidiary"})


@dataclass(frozen=True)
class Phrase:
    subject_type: str
    object_type: str
    takes_list: bool
    relations: tuple[str, ...]
    infinitive: str
    finite: str
    rest: str

    def conjugate(self) -> dict[str, str]:
        """The verb phrase in each form that a pattern can ask for. `{o}` is the object."""
        finite, rest = self.finite, f"{self.rest} {{o}}".strip()
        base = f"{self.infinitive} {rest}"
        is_copula = self.infinitive == "be"
        auxiliary = finite if is_copula else "does" if finite.endswith("s") else "did"
        complement = rest if is_copula else base
        return {
            "is": f"{finite} {rest}",
            "base": base,
            "not": f"{auxiliary} not {complement}",
            "n't": f"{auxiliary}n't {complement}",
            "never": f"{finite} never {rest}" if is_copula else f"never {finite} {rest}",
            "question": f"{auxiliary.title()} {{s}} {complement}",
        }


def parse_phrases() -> list[Phrase]:
    phrases = []
    for line in PHRASES.strip().splitlines():
        header, verbs = line.split(": ")
        subject_type, object_type, relations = header.split(" ", 2)
        types = subject_type, object_type.rstrip("+"), object_type.endswith("+")
        for phrase in verbs.split("; "):
            verb, _, rest = phrase.partition(" ")
            infinitive, finite = verb.split("/")
            phrases.append(Phrase(*types, tuple(relations.split(",")), infinitive, finite, rest))
    return phrases


Name = tuple[str, str]  # text and type


@dataclass
class Draft:
    """A text under construction."""

    text: str = ""
    mentions: dict[Name, list[Mention]] = field(default_factory=lambda: defaultdict(list))
    references: set[Mention] = field(default_factory=set)
    facts: list[tuple[Name, str, Name]] = field(default_factory=list)

    def write(self, pattern: str, subject: Name, objects: Sequence[Name], alias: str = "") -> None:
        """`alias` is a reference, or a short name, that stands for `subject`."""
        for part in re.split(r"(\{[so]\})", pattern):
            if part == "{s}":
                self._write_mention(subject, alias or subject[0])
                if alias and alias not in subject[0].split():
                    self.references.add(self.mentions[subject][-1])
            elif part == "{o}":
                for index, name in enumerate(objects):
                    self.text += " and " if 0 < index == len(objects) - 1 else " , " * (index > 0)
                    self._write_mention(name, name[0])
            else:
                self.text += part

    def add_facts(self, phrase: Phrase, subject: Name, objects: Iterable[Name]) -> None:
        self.facts += [
            (name, relation[1:], subject) if relation[0] == "~" else (subject, relation, name)
            for name in objects
            for relation in phrase.relations
        ]

    def build_example(self) -> Example:
        entities = {
            name: Entity(name[0], tuple(mentions), name[1], cluster_id=index)
            for index, (name, mentions) in enumerate(self.mentions.items())
        }
        facts = [
            Fact(entities[s], relation, entities[o]) for s, relation, o in self.facts if s != o
        ]
        is_sale = any(fact.relation in ("acquired by", "shareholder of") for fact in facts)
        return Example(
            self.text.strip(),
            facts,
            list(entities.values()),
            unknown_relations=OWNERSHIP if is_sale else frozenset(),
            references=frozenset(self.references),
        )

    def _write_mention(self, name: Name, text: str) -> None:
        self.mentions[name].append((len(self.text), len(self.text) + len(text)))
        self.text += text


class TemplateWriter:
    def __init__(self, examples: Iterable[Example], seed: int, is_held_out: bool = False) -> None:
        self.generator, self.phrases = random.Random(seed), parse_phrases()
        self.non_factual = select_patterns(NON_FACTUAL, is_held_out) + [
            frame.replace("@", "{s} {is}")
            for frame in select_patterns(NON_FACTUAL_FRAMES, is_held_out)
        ]
        names: dict[tuple[str, str], set[str]] = defaultdict(set)  # by role and type
        self.pronouns: dict[str, str] = {}
        for example in examples:
            for fact in example.facts:
                for role, entity in (("~", fact.subject), ("", fact.object)):
                    name = example.text[slice(*entity.mentions[0])]
                    is_name = not name.islower() and name not in PRONOUNS
                    if is_name and entity.mentions[0] not in example.references:
                        names[role + fact.relation, entity.type or "ORG"].add(name)
            if example.entities and (topic := get_topic(example)).type == "PER":
                forms, name = guess_pronouns(example), example.text[slice(*topic.mentions[0])]
                if forms and topic.mentions[0][0] == 0 and 1 < len(name.split()) < 4:
                    self.pronouns[name] = forms[0].title()
        self.names = {key: sorted(values) for key, values in names.items()}
        self.people = sorted(self.pronouns)

    def write_example(self) -> Example:
        writers = {
            self.write_statement: 14,
            self.write_non_factual: 24,
            self.write_unrelated: 14,
            self.write_crossed_clauses: 18,
            self.write_contrast: 6,
            self.write_list: 6,
            self.write_passage: 18,
        }
        draft = Draft()
        self.generator.choices(list(writers), list(writers.values()))[0](draft)
        return draft.build_example()

    def write_parallel_example(self) -> Example:
        """Statements of one kind about different subjects, as sentences or as clauses of one."""
        draft, generator, phrase = Draft(), self.generator, self._choose_phrase()
        link = generator.choice((" . ",) * 8 + (" ", " ", " , and ", " , and ", " and ", " ; "))
        for _ in range(generator.randint(1, 5 if link == " . " else 2)):
            descriptions = DESCRIPTIONS.get(phrase.relations[0], ()) if link == " . " else ()
            description = generator.choice(("", *descriptions))
            self._write_clause(draft, f"{description}{{s}} {{is}}{link}", phrase, True)
            if generator.random() < 0.3:
                phrase = self._choose_phrase(phrase.subject_type)
        self._write_clause(draft, "{s} {is} .", phrase, True)
        return draft.build_example()

    def write_statement(self, draft: Draft) -> None:
        frame = self.generator.choice(FACTUAL_FRAMES) if self.generator.random() < 0.5 else "@ ."
        self._write_clause(draft, frame.replace("@", "{s} {is}"), self._choose_phrase(), True)

    def write_non_factual(self, draft: Draft) -> None:
        self._write_clause(
            draft, self.generator.choice(self.non_factual), self._choose_phrase(), False
        )

    def write_unrelated(self, draft: Draft, subject: Name | None = None, alias: str = "") -> None:
        choose = self.generator.choice
        types = choose([key for key in UNRELATED if not subject or key.startswith(subject[1])])
        phrase = choose([p for p in self.phrases if f"{p.subject_type} {p.object_type}" == types])
        pattern = (
            f"{{s}} {choose(UNRELATED[types].split('|'))} {{o}}{choose(('', '', *MODIFIERS))} . "
        )
        subject = subject or self._choose_name(phrase, True)
        draft.write(pattern, subject, [self._choose_name(phrase, False)], alias)

    def write_crossed_clauses(self, draft: Draft) -> None:
        choose, phrase = self.generator.choice, self._choose_phrase()
        for _ in range(choose((1, 1, 2))):
            link = choose((" , and ", " and ", " , while ", " ; ", " , whereas ", " , but "))
            is_factual = self.generator.random() < 0.85
            self._write_clause(
                draft, "{s} " + ("{is}" if is_factual else "{not}") + link, phrase, is_factual
            )
            phrase = choose((phrase, phrase, self._choose_phrase(phrase.subject_type)))
        self._write_clause(draft, "{s} {is} .", phrase, True)

    def write_contrast(self, draft: Draft) -> None:
        phrase = self._choose_phrase()
        subject = self._write_clause(draft, "{s} {is}", phrase, True)
        other = self.generator.choice((phrase, self._choose_phrase(phrase.subject_type)))
        patterns = [" but {not} .", " and {never} .", " and hopes to {base} .", " and {is} ."]
        pattern = self.generator.choice(
            patterns + [" , not {o} .", " rather than {o} ."] * (other is phrase)
        )
        self._write_clause(draft, pattern, other, "{is}" in pattern, subject)

    def write_list(self, draft: Draft) -> None:
        phrases = [phrase for phrase in self.phrases if phrase.takes_list]
        weights = [6 if "cast member" in phrase.relations else 1 for phrase in phrases]
        (phrase,), count = self.generator.choices(phrases, weights), self.generator.randint(2, 14)
        self._write_clause(draft, "{s} {is} .", phrase, True, object_count=count)

    def write_passage(self, draft: Draft) -> None:
        """One or two subjects, each named once and then referred to."""
        choose = self.generator.choice
        for _ in range(choose((1, 2, 2))):
            phrase = self._choose_phrase(choose(("PER", "ORG")))
            is_person = phrase.subject_type == "PER"
            subject = (choose(self.people), "PER") if is_person else self._choose_name(phrase, True)
            aliases = ORGANIZATION_REFERENCES
            if is_person:
                aliases = (*[self.pronouns[subject[0]]] * 4, subject[0].split()[-1])
            for index in range(choose((2, 2, 3))):
                alias, draw = choose(aliases) if index else "", self.generator.random()
                if draw < 0.15:
                    self.write_unrelated(draft, subject, alias)
                    continue
                pattern = "{s} {is} ." if draw > 0.3 else choose(self.non_factual)
                pattern = pattern if pattern.startswith("{s}") else "{s} {not} ."
                self._write_clause(draft, pattern + " ", phrase, draw > 0.3, subject, alias)
                phrase = self._choose_phrase(subject[1])

    def _write_clause(
        self,
        draft: Draft,
        pattern: str,
        phrase: Phrase,
        is_factual: bool,
        subject: Name | None = None,
        alias: str = "",
        object_count: int = 1,
    ) -> Name:
        subject = subject or self._choose_name(phrase, True)
        objects = [self._choose_name(phrase, False) for _ in range(object_count)]
        for form, words in phrase.conjugate().items():
            pattern = pattern.replace(f"{{{form}}}", words)
        draft.write(pattern, subject, objects, alias)
        if is_factual:
            draft.add_facts(phrase, subject, objects)
        return subject

    def _choose_phrase(self, subject_type: str | None = None) -> Phrase:
        return self.generator.choice(
            [p for p in self.phrases if subject_type in (None, p.subject_type)]
        )

    def _choose_name(self, phrase: Phrase, is_subject: bool) -> Name:
        relation = phrase.relations[0]
        role = "~" * (is_subject != relation.startswith("~")) + relation.lstrip("~")
        type_ = phrase.subject_type if is_subject else phrase.object_type
        return self.generator.choice(self.names[role, type_]), type_

"""The order in which terms are computed, and which of them are skipped when no lane needs them."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

from shiftfit.vector.terms import LOOPS, Term, in_order

Guard = frozenset[tuple[Term, bool]]  # conditions, and what each must be for a term to matter
# Of both sides of a choice. With less, one side is a mask, and the other is nearly always taken.
_LEAST_DEPTH = 6
_LEAST_SKIPPED = 12  # terms: fewer take less time than asking whether they are needed


class Piece(NamedTuple):
    terms: list[Term]
    guard: Guard
    length: Term | None  # if the terms are loops, which then run as one


def pieces(
    roots: Sequence[Term], done: Container[Term], needs: Callable[[Term], Sequence[Term]]
) -> Iterator[Piece]:
    """All that the roots need and that is not done, in an order in which it can be computed."""
    waits = {}

    def missing(term: Term) -> list[Term]:
        waits[term] = list(dict.fromkeys(each for each in needs(term) if each not in done))
        return waits[term]

    terms = in_order([root for root in roots if root not in done], missing)
    guards, position = _guards(roots, terms, waits), {term: i for i, term in enumerate(terms)}
    users, unmet = defaultdict(list), {}
    for term in terms:
        earlier = {*waits[term], *(condition for condition, _ in guards[term] if condition not in done)}
        unmet[term] = len(earlier)
        for each in earlier:
            users[each].append(term)

    def place(term: Term) -> tuple[Guard, Term | None]:
        return guards[term], term.arguments[1] if term.op in LOOPS else None

    ready = defaultdict(list)
    for term in (term for term in terms if not unmet[term]):
        ready[place(term)].append(term)
    while ready:
        # Loops wait the longest, so that as many as possible share one pass over the rows.
        guard, length = key = min(ready, key=lambda key: (key[1] is not None, len(key[0])))
        chosen = ready.pop(key)
        for term in chosen:
            for user in users[term]:
                unmet[user] -= 1
                if not unmet[user]:
                    (chosen if place(user) == key and length is None else ready[place(user)]).append(user)
        is_costly = len(chosen) >= _LEAST_SKIPPED or any(term.op in ("pow", "sin", "cos") for term in chosen)
        yield Piece(sorted(chosen, key=position.__getitem__), guard if is_costly else frozenset(), length)


def _guards(roots: Sequence[Term], terms: list[Term], waits: dict[Term, list[Term]]) -> dict[Term, Guard]:
    depths: dict[Term, int] = {}
    for term in terms:
        depths[term] = 1 + max((depths[each] for each in waits[term]), default=0)
    choices = (term.arguments for term in terms if term.op == "select")
    forks = {test for test, *sides in choices if min(depths.get(each, 0) for each in sides) >= _LEAST_DEPTH}
    guards: dict[Term, Guard] = dict.fromkeys(roots, frozenset())
    for term in reversed(terms):
        if term.op in (*LOOPS, "load"):  # so that no address is ever made of a skipped term
            guards[term] = frozenset()
        uses = [(each, guards[term]) for each in waits[term]]
        if term.op == "select" and (test := term.arguments[0]) in forks:
            uses = [(test, guards[term])]
            uses += [(term.arguments[2 - holds], guards[term] | {(test, holds)}) for holds in (True, False)]
        for each, guard in uses:
            guards[each] = guards.get(each, guard) & guard
    return guards

"""Terms as the text of an LLVM function, whose loops take several rows at a time.

The text names no processor. LLVM maps each operation on lanes to whatever vector instructions there are.
"""

import struct
from collections import ChainMap
from collections.abc import Sequence
from itertools import count
from typing import Any

from shiftfit.vector import functions, scheduling
from shiftfit.vector.terms import (
    EMPTY,
    LOOPS,
    REAL,
    ROW,
    TRUTH,
    WHOLE,
    Term,
    as_term,
    in_order,
    rewritten,
    select,
)

# For real numbers, and for whole ones and truths. "contract" allows a fused multiply-add, and nothing looser.
_INSTRUCTIONS = {
    "add": ("fadd contract", "add"),
    "mul": ("fmul contract", "mul"),
    "div": ("fdiv", None),
    "less": ("fcmp olt", "icmp slt"),
    "at_most": ("fcmp ole", "icmp sle"),
    "equal": ("fcmp oeq", "icmp eq"),
    "and": (None, "and"),
    "or": (None, "or"),
    "left": (None, "shl"),
    "right": (None, "lshr"),
}
_INTRINSICS = {"abs": "fabs"} | {name: name for name in ("sqrt", "floor", "pow", "sin", "cos")}
_CONVERSIONS = {
    (TRUTH, REAL): "uitofp",
    (WHOLE, REAL): "sitofp",
    (REAL, WHOLE): "fptosi",
    (TRUTH, WHOLE): "zext",
}
_SELDOM = '!0 = !{!"branch_weights", i32 1, i32 100000}'
_REDUCTIONS = {"sum": "fadd", "min": "fmin", "max": "fmax"}


def function(name: str, inputs: Sequence[Term], stores: Sequence[Term], lanes: int) -> str:
    """It takes the `inputs`, carries out the `stores`, and returns nothing."""
    stores = rewritten(rewritten(list(stores), functions.INCOMPLETE_GAMMAS), functions.WRITTEN_OUT)
    writer = _Writer(lanes)
    writer.registers.update({each: f"%{each.value}" for each in inputs})
    writer.compute(stores)
    header = ", ".join(f"{each.kind} %{each.value}" for each in inputs)
    body = "\n".join(
        [f"define void @{name}({header}) {writer.attributes} {{", "entry:", *writer.lines, "ret void", "}"]
    )
    return "\n".join([*sorted(writer.declarations), body, _SELDOM])


def _needs(term: Term) -> Sequence[Term]:
    """Of a loop, only what stays the same throughout."""
    if term.op in LOOPS:
        inside = in_order(term.arguments, lambda each: each.arguments if each.varies else ())
        return [each for each in inside if not each.varies]
    if term.op == "repeat":
        wanted, first, _, steps = _parts_of_repeat(term)
        moving, fixed = set[Term](), list[Term]()
        for each in in_order(steps):
            if each.op == "state" or moving.intersection(each.arguments):
                moving.add(each)
                fixed += [argument for argument in each.arguments if argument not in moving]
        return [wanted, *first, *fixed]
    return term.arguments


def _parts_of_repeat(term: Term) -> tuple[Any, ...]:
    size = (len(term.arguments) - 2) // 3
    wanted, *rest = term.arguments
    return wanted, rest[:size], rest[size : 2 * size], rest[2 * size :]


class _Writer:
    def __init__(self, lanes: int) -> None:
        self.lanes, self.numbers, self.block = lanes, count(), "entry"
        self.attributes = f'noinline nounwind "min-legal-vector-width"="{64 * lanes}"'
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.registers: ChainMap[Term, str] = ChainMap()
        self.spread: ChainMap[Term, str] = ChainMap()  # single numbers, repeated in every lane
        self.first_row = self.shared_row = self.in_range = ""  # within a loop

    def compute(self, roots: Sequence[Term]) -> None:
        for terms, guard, length in list(scheduling.pieces(roots, set(self.registers), _needs)):
            if length is not None:
                self._loop(terms, length)
            elif guard:
                self._if_needed(terms, guard)
            else:
                self._each(terms)

    def _each(self, terms: list[Term]) -> None:
        for term in terms:
            self.registers[term] = self._repeat(term) if term.op == "repeat" else self._instruction(term)

    def _if_needed(self, terms: list[Term], guard: scheduling.Guard) -> None:
        tests = sorted(guard, key=lambda each: each[0].digest)
        wide, needed = any(test.varies for test, _ in tests), "true"
        truths = self._type(TRUTH, wide)
        for test, holds in tests:
            met = self._operand(test, wide)
            met = met if holds else self._emit(f"xor {truths} {met}, {self._filled(TRUTH, True, wide)}")
            needed = met if needed == "true" else self._emit(f"and {truths} {needed}, {met}")
        before, (inside, after) = self.block, self._labels(2)
        self.lines.append(f"br i1 {self._any(needed, wide)}, label %{inside}, label %{after}")
        self._begin(inside)
        self.spread = self.spread.new_child()
        self._each(terms)
        self.spread, last = self.spread.parents, self.block
        self._go_to(after)
        for term in (term for term in terms if term.op != "constant"):
            kind, skipped = self._type(term.kind, term.varies), self._filled(term.kind, 1, term.varies)
            self.registers[term] = self._emit(
                f"phi {kind} [{self.registers[term]}, %{last}], [{skipped}, %{before}]"
            )

    def _loop(self, loops: list[Term], length: Term) -> None:
        reals, wholes, truths = (self._type(kind, True) for kind in (REAL, WHOLE, TRUTH))
        reduced, rows = [each for each in loops if each.op != "each"], self.registers[length]
        end = self._operand(length, True)
        before, (body, after) = self.block, self._labels(2)
        self.lines.append(f"br i1 {self._emit(f'icmp sgt i64 {rows}, 0')}, label %{body}, label %{after}")
        self._begin(body)
        self.registers, self.spread = self.registers.new_child(), self.spread.new_child()
        phis, (self.first_row, row, *totals) = (
            len(self.lines),
            (f"%{n}" for n in self._labels(2 + len(reduced))),
        )
        self.registers[ROW], self.in_range = row, self._emit(f"icmp slt {wholes} {row}, {end}")
        self.compute([each.arguments[0] for each in loops])
        updated = []
        for each, total in zip(reduced, totals, strict=True):
            new = self._operand(each.arguments[0], True)
            if each.op == "sum":
                new = self._emit(f"fadd contract {reals} {total}, {new}")
            else:
                new = self._call(reals, f"{each.op}num.v{self.lanes}f64", (reals, total), (reals, new))
            updated.append(self._emit(f"select {truths} {self.in_range}, {reals} {new}, {reals} {total}"))
        next_first = self._emit(f"add i64 {self.first_row}, {self.lanes}")
        next_row = self._emit(f"add {wholes} {row}, {self._filled(WHOLE, self.lanes, True)}")
        self.lines.append(
            f"br i1 {self._emit(f'icmp slt i64 {next_first}, {rows}')}, label %{body}, label %{after}"
        )
        self.registers, self.spread, last = self.registers.parents, self.spread.parents, self.block

        def merged(kind: str, first: str, later: str) -> str:
            return f"phi {kind} [{first}, %{before}], [{later}, %{last}]"

        empties = (self._filled(REAL, EMPTY[each.op], True) for each in reduced)
        ends = [merged(reals, *pair) for pair in zip(empties, updated, strict=True)]
        numbered = f"<{', '.join(f'i64 {lane}' for lane in range(self.lanes))}>"
        starts = [merged(WHOLE, "0", next_first), merged(wholes, numbered, next_row), *ends]
        self.lines[phis:phis] = map("{} = {}".format, [self.first_row, row, *totals], starts)
        self._begin(after)
        self.registers.update(dict.fromkeys(loops, ""))
        for each, lanes in zip(reduced, list(map(self._emit, ends)), strict=True):
            arguments = [(REAL, "-0.0")] * (each.op == "sum") + [(reals, lanes)]
            name = f"vector.reduce.{_REDUCTIONS[each.op]}.v{self.lanes}f64"
            self.registers[each] = self._call(REAL, name, *arguments, flags="reassoc ")

    def _repeat(self, term: Term) -> str:
        """A lane that has finished keeps its states, so its result does not depend on its neighbours."""
        (wanted, first, states, (goes_on, *steps)), wide = _parts_of_repeat(term), term.varies
        reals, truths = self._type(REAL, wide), self._type(TRUTH, wide)
        starts = [self._operand(each, wide) for each in (wanted, *first)]
        before, (body, after) = self.block, self._labels(2)
        self._go_to(body)
        self.registers, self.spread = self.registers.new_child(), self.spread.new_child()
        phis, names = len(self.lines), [f"%{name}" for name in self._labels(len(starts))]
        self.registers.update(zip([wanted, *states], names, strict=True))
        updates = [wanted & goes_on, *(select(wanted, *pair) for pair in zip(steps, states, strict=True))]
        self.compute(updates)
        later = [self._operand(each, wide) for each in updates]
        self.lines.append(f"br i1 {self._any(later[0], wide)}, label %{body}, label %{after}")
        self.lines[phis:phis] = [
            f"{name} = phi {reals if i else truths} [{starts[i]}, %{before}], [{later[i]}, %{self.block}]"
            for i, name in enumerate(names)
        ]
        self.registers, self.spread = self.registers.parents, self.spread.parents
        self._begin(after)
        return later[1]

    def _instruction(self, term: Term) -> str:
        op, wide, kind = term.op, term.varies, self._type(term.kind, term.varies)
        if op == "constant":
            return self._filled(term.kind, term.value, False)
        if op in ("load", "store", "offset"):
            return self._in_memory(term)
        if op == "first_lane":  # of a row's number that all lanes share
            lane = self._emit(
                f"extractelement {self._type(REAL, True)} {self.registers[term.arguments[0]]}, i32 0"
            )
            self.shared_row = self._emit(f"fptosi double {lane} to i64")
            return self._in_every_lane(WHOLE, self.shared_row)
        if op.startswith("system_"):
            return self._patched(op.removeprefix("system_"), term)
        typed = [(self._type(each.kind, wide), self._operand(each, wide)) for each in term.arguments]
        first, given = " ".join(typed[0]), term.arguments[0].kind
        if op in _INSTRUCTIONS:
            return self._emit(f"{_INSTRUCTIONS[op][given != REAL]} {first}, {typed[1][1]}")
        if op in _INTRINSICS:
            return self._call(kind, f"{_INTRINSICS[op]}.{f'v{self.lanes}' * wide}f64", *typed)
        if op == "select":
            return self._emit(f"select {', '.join(map(' '.join, typed))}")
        if op == "not":
            return self._emit(f"xor {first}, {self._filled(TRUTH, True, wide)}")
        if op == "neg":
            return self._emit(
                f"fneg contract {first}" if given == REAL else f"sub {kind} zeroinitializer, {typed[0][1]}"
            )
        return self._emit(
            f"{'bitcast' if op == 'bitcast' else _CONVERSIONS[given, term.kind]} {first} to {kind}"
        )

    def _patched(self, name: str, term: Term) -> str:
        """A usual result, but that of the system's function in the rare lanes that need it."""
        wide, (usual, is_odd, x) = term.varies, (self._operand(each, term.varies) for each in term.arguments)
        kind, suffix = self._type(REAL, wide), f"{name}.{f'v{self.lanes}' * wide}f64"
        call = f"%y = call {kind} @llvm.{suffix}({kind} %x)"
        self.declarations.add(f"declare {kind} @llvm.{suffix}({kind})")
        self.declarations.add(
            f"define internal {kind} @{suffix}({kind} %x) cold {self.attributes} {{\n{call}\nret {kind} %y\n}}"
        )
        before, (inside, after) = self.block, self._labels(2)
        self.lines.append(f"br i1 {self._any(is_odd, wide)}, label %{inside}, label %{after}, !prof !0")
        self._begin(inside)
        odd = self._emit(f"call {kind} @{suffix}({kind} {x})")
        both = self._emit(f"select {self._type(TRUTH, wide)} {is_odd}, {kind} {odd}, {kind} {usual}")
        self._go_to(after)
        return self._emit(f"phi {kind} [{both}, %{inside}], [{usual}, %{before}]")

    def _in_memory(self, term: Term) -> str:
        """Whatever a pointer points to is 8 bytes long."""
        pointer, index, *stored = term.arguments
        reals, mask = self._type(REAL, True), (self._type(TRUTH, True), self.in_range)
        place = self.first_row if index is ROW else self.shared_row if index.op == "first_lane" else None
        is_gathered, aligned = index.varies and not place, ("i32", "8")
        step = f"{self._type(WHOLE, is_gathered)} {place or self.registers[index]}"
        address = self._emit(f"getelementptr double, ptr {self.registers[pointer]}, {step}")
        if term.op == "offset":
            return address
        if stored and index is ROW:
            value = reals, self._operand(stored[0], True)
            return self._call(
                "void", f"masked.store.v{self.lanes}f64.p0", value, ("ptr", address), aligned, mask
            )
        if stored:
            self.lines.append(f"store double {self.registers[stored[0]]}, ptr {address}")
            return ""
        if not term.varies:
            return self._emit(f"load {term.kind}, ptr {address}")
        if is_gathered:
            name = f"masked.gather.v{self.lanes}f64.v{self.lanes}p0"
            return self._call(
                reals,
                name,
                (self._type("ptr", True), address),
                aligned,
                mask,
                (reals, self._filled(REAL, 1, True)),
            )
        past_end = reals, self._in_every_lane(REAL, self._emit(f"load double, ptr {address}"))
        if index is not ROW:
            return past_end[1]
        # Lanes past the end repeat a true row, so they lead into no slow branch.
        return self._call(
            reals, f"masked.load.v{self.lanes}f64.p0", ("ptr", address), aligned, mask, past_end
        )

    def _operand(self, term: Term, wide: bool) -> str:
        if term.op == "constant":
            return self._filled(term.kind, term.value, wide)
        if term.varies or not wide:
            return self.registers[term]
        if term not in self.spread:
            self.spread[term] = self._in_every_lane(term.kind, self.registers[term])
        return self.spread[term]

    def _in_every_lane(self, kind: str, register: str) -> str:
        wide = self._type(kind, True)
        one = self._emit(f"insertelement {wide} poison, {kind} {register}, i32 0")
        return self._emit(f"shufflevector {wide} {one}, {wide} poison, <{self.lanes} x i32> zeroinitializer")

    def _filled(self, kind: str, value: Any, wide: bool) -> str:
        value = as_term(value, kind).value
        text = f"0x{struct.pack('>d', value).hex()}" if kind == REAL else str(value).lower()
        return f"splat ({kind} {text})" if wide else text

    def _any(self, truths: str, wide: bool) -> str:
        name = f"vector.reduce.or.v{self.lanes}i1"
        return self._call(TRUTH, name, (self._type(TRUTH, True), truths)) if wide else truths

    def _type(self, kind: str, wide: bool) -> str:
        return f"<{self.lanes} x {kind}>" if wide else kind

    def _call(self, kind: str, name: str, *arguments: tuple[str, str], flags: str = "") -> str:
        self.declarations.add(f"declare {kind} @llvm.{name}({', '.join(each for each, _ in arguments)})")
        call = f"call {flags}{kind} @llvm.{name}({', '.join(map(' '.join, arguments))})"
        if kind != "void":
            return self._emit(call)
        self.lines.append(call)
        return ""

    def _emit(self, instruction: str) -> str:
        self.lines.append(f"{(register := f'%r{next(self.numbers)}')} = {instruction}")
        return register

    def _labels(self, many: int) -> list[str]:
        return [f"n{next(self.numbers)}" for _ in range(many)]

    def _go_to(self, label: str) -> None:
        self.lines.append(f"br label %{label}")
        self._begin(label)

    def _begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

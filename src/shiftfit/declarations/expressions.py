"""Priors written as text, such as "Normal(2, 0.5)" or "HalfNormal(3 * sd)". Parsed, and never run as code."""

import ast
import difflib
import inspect
import math
from collections.abc import Mapping
from operator import add, mul, sub, truediv
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from shiftfit._compat.pymc import continuous
from shiftfit.distributions import vague_priors

_LONGEST = 200  # characters, which also limits how deep the text can nest
_OPERATORS: dict[type, Any] = {ast.Add: add, ast.Sub: sub, ast.Mult: mul, ast.Div: truediv, ast.Pow: pow}
_FUNCTIONS = {"log": (math.log, pt.log), "exp": (math.exp, pt.exp), "sqrt": (math.sqrt, pt.sqrt)}
_DISTRIBUTIONS = {name.lower(): name for name in [*continuous.__all__, "Threshold"]}


def parse(text: str, scales: Mapping[str, Any]) -> Any:
    """A `.dist()`, or a number for a fixed value. The text may use the names in `scales`."""
    try:
        if len(text) > _LONGEST:
            raise ValueError(f"it is longer than {_LONGEST} characters")
        node = ast.parse(text.strip(), mode="eval").body
        match node:
            case ast.Call(ast.Name("exp"), [ast.Call() as of_log], []) if _is_distribution(of_log):
                return vague_priors.ExpRV.rv_op(_distribution(of_log, scales))
            case ast.Call() if _is_distribution(node):
                return _distribution(node, scales)
        return _number(node, scales)
    except SyntaxError:
        raise ValueError(f'The prior "{text}" is not of the form Normal(2, 0.5), or a number.') from None
    except (ValueError, TypeError, ArithmeticError) as error:
        raise ValueError(f'The prior "{text[:_LONGEST]}" cannot be used: {str(error).rstrip(".")}.') from None


def _is_distribution(call: ast.Call) -> bool:
    return _name(call.func) not in _FUNCTIONS


def _distribution(call: ast.Call, scales: Mapping[str, Any]) -> Any:
    name, arguments = _name(call.func), [_number(argument, scales) for argument in call.args]
    keywords = {str(keyword.arg): _number(keyword.value, scales) for keyword in call.keywords}
    if name.lower() not in _DISTRIBUTIONS:
        nearest = _DISTRIBUTIONS[difflib.get_close_matches(name.lower(), _DISTRIBUTIONS, n=1, cutoff=0)[0]]
        raise ValueError(f'"{name}" is not a continuous distribution of PyMC; the nearest is {nearest}')
    title = _DISTRIBUTIONS[name.lower()]
    dist = vague_priors.threshold if title == "Threshold" else getattr(pm, title).dist
    parameters = inspect.signature(dist).parameters.values()
    known = [each.name for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    if not set(keywords) <= set(known) or len(arguments) > len(known):
        raise ValueError(f"{name} takes {', '.join(known) or 'no arguments'}")
    return dist(*arguments, **keywords)


def _name(node: ast.expr) -> str:
    """A function's name, with or without PyMC's customary prefix."""
    return ast.unparse(node).removeprefix("pm.").removesuffix(".dist")


def _number(node: ast.expr, scales: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value=int() | float() as value):
            return np.float64(value).item()
        case ast.Name(id="inf"):
            return math.inf
        case ast.Name(id=name) if name in scales:
            return scales[name]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_number(operand, scales)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_number(left, scales), _number(right, scales))
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in _FUNCTIONS:
            value = _number(argument, scales)
            return _FUNCTIONS[name][not isinstance(value, float)](value)
    raise ValueError(f'"{ast.unparse(node)}" is not a number or arithmetic on {", ".join(scales)}')

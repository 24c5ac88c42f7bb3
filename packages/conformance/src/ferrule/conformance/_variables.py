"""What a signature's type variables come to, for callers who wrote against another signature."""

import ast
import re
from collections.abc import Iterator

import msgspec

from ._manifest import Signature
from ._subtyping import VARIABLE, Hierarchy


def solved(old: Signature, new: Signature, types: Hierarchy) -> tuple[Signature, Signature]:
    """`old` with a bound on each mention of a variable, and `new` as its arguments fix it."""
    if not (bounds := _bounds(new)) | (had := _bounds(old)):
        return old, new
    old = _filled(old, {name: f"{name}[{bound}]" for name, bound in had.items() if bound})
    named, given = {param.name: param for param in old.params}, dict[str, list[str]]()
    for index, now in enumerate(new.params):
        in_place = old.params[index : index + 1] if now.kind != "keyword" else ()
        was = named.get(now.name) or next((p for p in in_place if p.kind != "either"), None)
        wanted = _tree(now.type)
        if was is None:  # nobody passes it yet
            given |= {name: [] for name, _ in _mentions(wanted) if name not in had | given}
        elif was.type:
            for name, argument in _matches(wanted, _tree(was.type)):
                given.setdefault(name, []).append(argument)
    values = {}
    for name, arguments in given.items():
        if int(name[1:]) <= types.fixed:  # it was chosen when the instance was made
            continue
        value, bound = " | ".join(dict.fromkeys(arguments)) or "Never", bounds[name]
        values[name] = value if not bound or types.fits(value, bound) else bound
    return old, _filled(new, values)


def _tree(text: str | None) -> ast.expr:
    try:
        return ast.parse(text or "Any", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Name("Any")


def _variable(node: ast.AST) -> str | None:
    head = node.value if isinstance(node, ast.Subscript) else node
    return head.id if isinstance(head, ast.Name) and VARIABLE.fullmatch(head.id) else None


def _mentions(tree: ast.expr) -> Iterator[tuple[str, str]]:
    for node in ast.walk(tree):
        if name := _variable(node):
            yield name, ast.unparse(node.slice) if isinstance(node, ast.Subscript) else ""


def _bounds(signature: Signature) -> dict[str, str]:
    texts = [*(param.type for param in signature.params), signature.returns]
    generic = [text for text in texts if text and re.search(r"\bT\d", text)]
    return dict(sorted(found for text in generic for found in _mentions(_tree(text))))


def _arms(node: ast.expr) -> list[ast.expr]:
    return _arms(node.left) + _arms(node.right) if isinstance(node, ast.BinOp) else [node]


def _parts(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Subscript) and not _variable(node):
        return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    return node.elts if isinstance(node, ast.List) else []


def _matches(wanted: ast.expr, given: ast.expr) -> Iterator[tuple[str, str]]:
    """Each variable in `wanted`, with what stands in its place in `given`."""
    arms = _arms(wanted)
    plain = {ast.unparse(arm) for arm in arms if not any(_mentions(arm))}
    variables = [name for name in map(_variable, arms) if name]
    holders = [arm for arm in arms if _parts(arm) and any(_mentions(arm))]
    for arm in _arms(given):
        if ast.unparse(arm) in plain:
            continue
        if holders and _parts(arm):
            head = ast.unparse(arm).partition("[")[0]
            holder = next((h for h in holders if ast.unparse(h).startswith(f"{head}[")), holders[0])
            for inner, argument in zip(_parts(holder), _parts(arm), strict=False):
                yield from _matches(inner, argument)
        elif variables:
            own = _variable(arm)
            yield own if own and own in variables else variables[0], ast.unparse(arm)
        else:
            yield from ((name, "Any") for holder in holders for name, _ in _mentions(holder))


def _filled(signature: Signature, values: dict[str, str]) -> Signature:
    class Filler(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            value = values.get(_variable(node) or "")
            return _tree(value) if value else self.generic_visit(node)

    def fill(text: str | None) -> str | None:
        uses = text and any(name in values for name, _ in _mentions(_tree(text)))
        return ast.unparse(Filler().visit(_tree(text))) if uses else text

    params = tuple(msgspec.structs.replace(p, type=fill(p.type)) for p in signature.params)
    return msgspec.structs.replace(signature, params=params, returns=fill(signature.returns))

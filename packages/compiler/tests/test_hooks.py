import ast
import itertools
import runpy
import textwrap

import pytest
from authoring import PROJECTS, endpoint, provider, seal
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule.compiler import CompileError, compile_definitions
from ferrule.core import Auth, Envelope, Input, Metering, Output, Request, RunInput, Stream, presets
from ferrule.engine import BlockingEngine, DirectTransport, Reply

HEADER = "import math, os; from decimal import Decimal; from ferrule.core import *\n"
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def define(tmp_path_factory):
    """Runs source from a file, one line below its imports, and gives its `hook`."""
    folder = tmp_path_factory.mktemp("hooks")

    def run(source):
        file = folder / f"hook{next(NUMBERS)}.py"
        file.write_text(HEADER + textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
        namespace = {}
        exec(compile(file.read_bytes(), str(file), "exec"), namespace)
        return namespace["hook"]

    return run


def key_of(hook):
    return seal(output=Output(from_response=hook)).doc.output.from_response.fn.key


def output_of(hook, reply=b'{"a": "\xc3\xa9"}'):
    async def fetch(request):
        return Reply(200, body=reply)

    unit = seal(output=Output(from_response=hook), auth=Auth(inject=presets.auth.none()))
    with BlockingEngine(DirectTransport(fetch=fetch)) as engine:
        return engine.load(unit).run().output


PLAIN = """
@helper
def double(n):
    return n * 2
def hook(data, utils):
    total = double(16)
    return f"{total} items"
"""


def test_a_cosmetic_edit_keeps_a_hooks_id(define):
    dressed = '''
        if True:
            @helper
            def twice(n: "int") -> int:
                """Renamed, annotated and documented."""
                return (n *
                        2)  # a comment

        def present(data: Envelope, utils: Utils,) -> Json:
            total: int = twice(0x10); pass
            return f'{total}' u" it" 'ems'
        hook = present
    '''
    assert key_of(define(dressed)) == key_of(define(PLAIN))


@pytest.mark.parametrize(
    ("before", "after"),
    [("16", "17"), ("16", "16.0"), ("* 2", "* 3"), (" items", "  items"), ("{total}", "{total!r}")],
)
def test_a_real_edit_changes_it_even_in_a_helper(define, before, after):
    assert key_of(define(PLAIN.replace(before, after))) != key_of(define(PLAIN))


def test_a_lambda_is_the_same_hook_as_its_def_even_among_others_on_its_line(define):
    line = "hook = [lambda d, u: 1, lambda d, u: 2, (lambda: lambda d, u: [x for x in (3,)])()][{}]"
    for index, result in enumerate(["1", "2", "[x for x in (3,)]"]):
        as_def = define(f"def hook(d, u): return {result}")
        assert key_of(define(line.format(index))) == key_of(as_def)


def test_awkward_syntax_has_one_id_under_every_python_and_keeps_its_meaning():
    module = runpy.run_path(str(PROJECTS / "syntax/connectors/syntax/endpoints/all/endpoint.py"))
    hook = module["present"]
    assert output_of(hook) == hook(Envelope(RunInput(), {"a": "é"}), None)
    assert key_of(hook) == "sha256:ad02407dcf6ffaf5edf2c221ea1699af75910800c2588c31a43041941c6efdcc"


FIELDS = [
    "{n}",
    "{n!r}",
    "{n:>{w}}",
    "{n=}",
    "{s!a:^9}",
    "{n:{w}.{w}f}",
    "{{",
    "}}",
    "'",
    "\\n",
    "é",
]


@settings(max_examples=50)
@given(st.lists(st.sampled_from(FIELDS), max_size=5), st.text(max_size=8))
def test_normalising_keeps_the_value_of_any_string(define, fields, text):
    hook = define(f'def hook(d, u):\n n, w, s = 1.5, 4, {text!r}\n return f"{"".join(fields)}"')
    assert output_of(hook) == hook(None, None)


def test_helpers_link_through_each_other_whatever_they_are_called(define):
    source = """
        def make():
            @helper
            def len(n):
                return 0 if n == 0 else 1 + len(n - 1)
            return len
        count = make()
        @helper
        def len(items):
            return sum(count(n) for n in items)
        def hook(data, utils):
            return [len([2, 3]), (lambda len: len)(7), [count for count in (9,)]]
    """
    assert output_of(define(source)) == [5, 7, [9]]


@pytest.mark.parametrize(
    ("source", "line", "message", "remedy"),
    [
        ("RATE = 2\ndef hook(d, u):\n return RATE", 4, "`RATE`", "@preset"),
        ("def hook(d, u):\n return f'{os.sep}'", 3, "`os`", "utils"),
        ("def f(): pass\ndef hook(d, u):\n return f()", 4, "`f`", "@helper"),
        ("N = 1\n@helper\ndef f(): return N\ndef hook(d, u): return f()", 4, "`N`", "inside"),
        ("def make(n):\n return lambda d, u: n\nhook = make(1)", 3, "`n`", "@preset"),
        ("max = min\ndef hook(d, u):\n return max(1, 2)", 4, "`max`", "own name, `min`"),
        ("D = Decimal\ndef hook(d, u):\n return D(1)", 4, "`D`", "own name, `Decimal`"),
        ("def hook(d, u):\n return open('x')", 3, "`open`", "pure builtins"),
        ("def hook(d, u):\n return getattr(d, 'x')", 3, "`getattr`", "pure builtins"),
        ("def hook(d, u):\n [x for x in ()]\n return x", 4, "`x`", "pure builtins"),
        ("def hook(d, u):\n import json", 3, "an import", "@helper"),
        ("def hook(d, u):\n global n\n n = 1", 3, "`global`", "local"),
        ("def hook(d, u):\n return d.__class__", 3, "`__class__`", "local"),
        ("def hook(d, u={}):\n pass", 2, "default argument", "local"),
        ("def hook(d, u):\n _helper1 = 1", 3, "reserved", "Rename"),
        ("@preset\ndef p(n):\n return lambda d, u: os\nhook = p(1)", 4, "`os`", "utils"),
    ],
)
def test_a_hook_that_is_not_closed_is_refused_with_its_line(define, source, line, message, remedy):
    with pytest.raises(CompileError) as caught:
        key_of(define(source))
    (problem,) = caught.value.problems
    assert (problem.line, problem.file.endswith(".py")) == (line, True)
    assert message in problem.message
    assert remedy in problem.remedy


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("hook = 'strip'", "is a str, not a hook"),
        ("def hook(data): pass", "function of (data, utils)"),
        ("async def hook(data, utils): pass", "plain function"),
        ("hook = presets.transform.strip", "A preset is called"),
        ("hook = presets.transform.strip({'a'})", "a set is not a JSON value"),
        ("hook = presets.transform.append({'a': Decimal('1.10')})", "Decimal"),
        ("hook = preset(lambda pairs: lambda d, u: pairs)([(1, 2)])", "a tuple would come back"),
        ("hook = eval('lambda data, utils: 1')", "cannot be found"),
    ],
)
def test_what_is_not_a_hook_is_refused(define, source, words):
    with pytest.raises(CompileError) as caught:
        key_of(define(source))
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("source", "line", "kind"),
    [
        ("hook = lambda d, u: Usage({'call': 1})", 2, "Usage"),
        (
            "def hook(d, u):\n if d.output:\n  return {'call': 1}\n return Settled(Usage())",
            4,
            "dict",
        ),
        ("def hook(d, u):\n return Settled(Usage()) if d.output else (Usage(), 1)", 3, "tuple"),
        ("@preset\ndef make():\n return lambda d, u: Usage()\nhook = make()", 4, "Usage"),
    ],
)
def test_a_consolidate_that_returns_another_type_is_refused(define, fails, source, line, kind):
    with fails("COMPILE_FAILED", f"must return a Settled, not a {kind}") as caught:
        seal(usage=Metering(consolidate=define(source)))
    assert f".py:{line}" in caught.value.message


def test_a_fold_that_returns_another_type_is_refused(define, fails):
    stream = Stream(fold=define("hook = lambda d, u: {'state': d.payload}"))
    with fails("COMPILE_FAILED", "must return a Folded, not a dict"):
        seal(usage=Metering(consolidate=presets.usage.per_call(), stream=stream))


def test_a_function_inside_a_consolidate_may_return_anything(define):
    source = "def hook(d, u):\n def used():\n  return Usage()\n return Settled(used())"
    assert seal(usage=Metering(consolidate=define(source))).doc.usage.consolidate


def test_a_preset_is_stored_once_however_it_is_applied():
    uses = [presets.auth.header("a"), presets.auth.header(name="a"), presets.auth.header("b")]
    endpoints = [
        endpoint(request=Request(path=f"/{n}"), auth=Auth(inject=use)) for n, use in enumerate(uses)
    ]
    bundle = compile_definitions(provider(), *endpoints)
    first, second, third = (doc.auth.inject.fn for doc in bundle.endpoints.values())
    assert first == second
    assert (third.key, third.args) == (first.key, ["b", "apiKey"])
    assert [entry.kind for entry in bundle.fn_table.values()] == ["factory"] * 3
    for entry in bundle.fn_table.values():
        ast.parse(entry.src, feature_version=(3, 11))


PAGE = {"type": "object", "properties": {"pageSize": {"type": "integer"}}}
FIELDS = {
    "numResults": {"type": "integer"},
    "query": {"type": "string"},
    "options": {"anyOf": [{"type": "null"}, PAGE | {"additionalProperties": False}]},
    "pages": {"type": "array", "items": PAGE},
    "labels": {"type": "object", "additionalProperties": {"type": "string"}},
    "anything": {},
}
OPEN = {"type": "object", "properties": FIELDS}
CLOSED = OPEN | {"additionalProperties": False}


def reading(define, statements):
    """A hook whose first statement is on line 4."""
    lines = ["def hook(data, utils):", "body = data.input.body", *statements.split("\n")]
    return define("\n    ".join(lines))


def read_problems(hook, body=CLOSED):
    try:
        seal(input=Input(body=body, query_params=PAGE), output=Output(from_response=hook))
    except CompileError as error:
        return [(problem.line, problem.message) for problem in error.problems]
    return []


@pytest.mark.parametrize("schema", [OPEN, CLOSED], ids=["open", "closed"])
@pytest.mark.parametrize(
    ("statements", "words"),
    [
        ("data.input.body['num_results']", "Did you mean 'numResults'?"),
        ("body['limit']", "It has anything, labels"),
        ("body.get('numResult')", "Did you mean 'numResults'?"),
        ("x = 'numresults' in body", "Did you mean 'numResults'?"),
        ("utils.json.num(body, '$.num_results')", "'num_results' from data.input.body,"),
        ("utils.json.optional_num(body, path='$.options.size')", "from data.input.body.options,"),
        ("utils.json.num(body, '$.pages[0].size')", "from data.input.body.pages[0],"),
        ("utils.json.num(body, 'numResults')", "is not a path"),
        ("(body.get('options') or {}).get('size')", "It has pageSize."),
        ("[page['size'] for page in body['pages']]", "from data.input.body.pages[...],"),
        ("for page in body['pages']:\n    page['page_size']", "Did you mean 'pageSize'?"),
        ("a, b = body['options'], 1\nf'{a[\"size\"]}'", "'size'"),
        ("body['query']['text']", "from data.input.body.query,"),
        ("body['opts']['pageSize']", "'opts'"),
        ("data.input.query_params['page_size']", "from data.input.query_params,"),
        ("data.input.path_params['id']", "from data.input.path_params,"),
        ("data.input.queryParams", "Did you mean 'query_params'?"),
    ],
)
def test_a_read_of_an_undeclared_key_is_refused_at_its_line(define, schema, statements, words):
    [(line, message)] = read_problems(reading(define, statements), schema)
    assert line == 4 + statements.count("\n")
    assert words in message


@pytest.mark.parametrize(
    "statements",
    [
        "body['numResults'], body.get('options', {}).get('pageSize'), body['query'][0]",
        "utils.json.num(body, '$.pages[3].pageSize'), utils.json.get(body, '$')",
        "body['labels']['any'], body['anything']['at']['all']",
        "x = 'tin' in body['query'], 'tin' in body['pages']",
        "body[data.output['key']], data.output['limit']",
        "body = data.output\nbody['limit']",
        "body['limit'] = 1\nbody['limit']",
        "body.update(data.output)\nbody['limit']",
        "body.get('options', {'size': 1})['size']",
        "[body['limit'] for body in data.output]",
        "(lambda body: body['limit'])(data.output)",
        "utils.json.omit(body, ['stream'])",
    ],
)
def test_reads_that_can_succeed_compile(define, statements):
    assert read_problems(reading(define, statements)) == []


@pytest.mark.parametrize(
    "statements",
    [
        "body.get('stream')",
        "body['stream'] if 'stream' in body else None",
        "utils.json.num(body, '$.stream.size') if body.get('stream') else None",
        "try:\n    body['stream']\nexcept KeyError:\n    return None",
    ],
)
def test_a_hook_may_look_for_an_undeclared_key_only_where_a_caller_can_send_it(define, statements):
    hook = reading(define, statements)
    assert read_problems(hook, OPEN) == []
    assert read_problems(hook, CLOSED)


def test_reads_are_followed_through_helpers_and_a_presets_arguments(define):
    preset = define("""
        @helper
        def count(value, path, utils):
            return utils.json.num(value, path)

        @preset
        def hook(path):
            return lambda data, utils: count(data.input.body, path, utils)
    """)
    assert read_problems(preset("$.numResults")) == []
    [(line, message)] = read_problems(preset("$.limit"))
    assert (line, "'limit'" in message) == (4, True)


def test_shared_code_may_look_for_a_key_that_only_one_endpoint_declares(define):
    def compile_both(statements):
        output = Output(from_response=reading(define, statements))
        return compile_definitions(
            provider(),
            endpoint(endpoint="has", input=Input(body=CLOSED), output=output),
            endpoint(endpoint="lacks", output=output),
        )

    compile_both("utils.json.optional_num(body, '$.numResults')")
    compile_both("if body is None:\n    return None\nbody['numResults']")
    with pytest.raises(CompileError, match=r"1 problem\n.* of acme#lacks reads 'numResults'"):
        compile_both("body['numResults']")


def test_a_providers_hook_may_look_for_a_key_of_endpoints_to_come(define):
    output = Output(from_response=reading(define, "body.get('stream')"))
    assert seal(provider(output=output), input=Input(body=CLOSED)).doc.output.from_response


def test_a_helper_may_look_for_a_key_that_its_other_callers_have(define):
    source = """
        @helper
        def name_of(value):
            return value.get("{}")

        def hook(data, utils):
            return name_of(data.input.body) or name_of(data.output)
    """
    assert read_problems(define(source.format("name"))) == []
    assert read_problems(define(source.format("Query")))

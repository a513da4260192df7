"""The template engine against Jinja2, and its limits."""

import itertools
import random

import chats
import pytest

VARIABLES = {
    "s": '  Héllo, wörld\'s "東京" <b>\n',
    "xs": [3, 1, 2],
    "d": {"b": 1, "a": [True, None, 1.5], "C": "x", "items": "own"},
    "people": [{"n": "bo", "age": 3}, {"n": "Al", "age": 3, "pet": {"kind": "cat"}}, {"n": "cy", "age": 1}],
}

EXPRESSIONS = r"""
1 + 2 * 3 - 4 / 8, 7 // 2, -7 // 2, -7 % 3, 7 % -3, 2 ** 3 ** 2, 2 ** -1, 7.5 // 2, -7.5 % 2, true + true, 1_000
1e16, 1e15, 0.0001, 0.00001, 1.5e300, 0.1 + 0.2, 100.0, -0.0, 1 / 3, 123456789.125
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, 'a' < 'b', [1, 2] < [1, 3], (1,) == [1], d == d, none == nothing, 1 != true
0 or 'x', 1 and [], not 0, not 1 in xs, 4 not in xs, 'a' in d, 'él' in s, 1 in nothing
1 if xs else 2, (1 if false), 1 if false else 2 if false else 3
1 ~ 'a' ~ none ~ nothing ~ [1, 'a'], 'ab' * 2, 2 * [1], [1] + [2], 'a' 'b', -xs[0] | abs, - - 1
'\n\t\\\'\"\x41\u00e9\U0001F327\101', "it's", 'say "x"', '\x00\x7f\xa0\u200b', (), (1,), {1: {2: 3}}
s[3], s[-2], s[99], s[2:5], s[::-1], s[-3:], s[5:2], xs[1:], xs[::2], xs[::-1], xs[-9:9], xs[3], xs.0, [[1, 2]].0.1
d.a, d['b'], d.zz, none.x, d['items'], d.items is callable, {}['items'] is defined, s.title is defined
d.get('b'), d.get('z'), d.get('z', 0), d.keys() | list, d.values() | list, d.items() | list, xs.index(2)
s.strip(), s.lstrip(' H'), s.rstrip('\n>b'), '\u3000a\x1c' | trim, 'éaé' | trim('é'), none | trim
s.split(), s.split(' '), s.split(none, 1), s.split('l', 1)
s.rsplit('l', 1), s.rsplit(none, 1), ''.split(), ''.split(',')
'a\r\nb\rc\n\nd\n'.splitlines(), 'a\nb'.splitlines(true), '-'.join(['a', 'b']), s.count('l'), s.count('')
s.startswith('  H'), s.endswith(('x', '\n')), 'abc'.removeprefix('a'), 'abc'.removesuffix('b')
s.find('w'), s.rfind('l'), s.find('z'), s.find('l', 6), '12'.isdigit(), 'é'.isalpha(), ''.isspace(), 'a1'.isalnum()
s.replace('l', 'L'), s.replace('l', '', 2), 'aé'.replace('', '-'), 'aa'.replace('a', ''), 121 | replace(1, 3)
s.upper(), s.lower(), s.title(), s | title, 'éCOLE' | capitalize, 'straße' | upper
'{} {}'.format(1, 'a'), '{1}{0}{{}}'.format(1, 2), '{x}'.format(x=[1])
'%s: %05d%% %-3s|%.2f %r' % ('a', -4, 'b', 2.5, 'c')
'%s and %s' | format(1, none), '%s' % xs
'a\n\nb\n' | indent, 'a\n\nb' | indent(2, true, true), 'a\nb' | indent('> ', first=true)
('<' | safe + '<' + s) | string | length, ('<' + '<' | safe) ~ '', ('<' | safe ~ '<'), s | e | e ~ ''
nothing | default('x'), none | default('x'), '' | default('x', true), nothing | d, 0 | default(boolean=true)
'12' | int, ' 1.9 ' | int, 'x' | int(7), none | int, 2.9 | int, '1e3' | float, 'x' | float, true | int, '0x1' | int
2.5 | round, 2.675 | round(2), 2.1 | round(0, 'ceil'), 2.9 | round(method='floor'), 3 | round, -1.5 | abs
s | length, d | length, nothing | length, s | list | count
xs | first, xs | last, [] | first, s | reverse, xs | reverse | list
xs | sort, xs | sort(reverse=true), people | sort(attribute='age', reverse=true), ['b', 'A', 'a'] | sort, d | dictsort
d | dictsort(true), {'a': 2, 'b': 1} | dictsort(by='value'), d | items | list, nothing | items | list
xs | min, xs | max, people | max(attribute='n')
xs | sum, people | sum(attribute='age', start=1), ['a', 'A', 'b'] | unique | list
xs | join, xs | join(', '), people | join('/', attribute='n'), people | map(attribute='n') | map('upper') | list
people | map(attribute='pet', default='-') | list, ['a'] | map('replace', 'a', 'b') | list, none | map('upper') | list
people | selectattr('pet') | map(attribute='pet.kind') | list, people | rejectattr('age', 'equalto', 3) | list
xs | select('odd') | list, xs | reject('in', [1]) | list, [0, 1] | select | list, xs | select('>', 1) | list
1 if [] | select else 2, xs | select is sequence, d.items() is iterable, nothing is iterable, d is sequence
1 is number, true is number, true is integer, 1.0 is float, 0 is false, false is sameas false, 6 is divisibleby 3
none is none, s is not string, d is mapping, 2 is even, 1 is in xs, 1 is eq(1), nothing is undefined and true
d | tojson, d | tojson(indent=2), d | tojson(sort_keys=true, separators=(',', ':')), [[], {}] | tojson(indent=0)
s | tojson, '🌧\x7f\x01\b' | tojson(ensure_ascii=true), '\x7f' | tojson, {1: (2,), none: 1e100} | tojson(indent='\t')
range(3) | list, range(5, 0, -2) | list, range(2, 2) | list, dict(a=1), dict(d, b=2), dict([(1, 2)]), namespace(a=1).a
strftime_now('%d %b %Y, %A %-d %%'), bos_token, eos_token, add_generation_prompt, tools, documents, messages
""".strip().splitlines()

STATEMENTS = [
    "{% for x in xs %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last }}{% endfor %}",
    "{% for x in xs if x > 1 %}{{ loop.length }}{{ loop.previtem, loop.nextitem, loop.cycle('a', 'b') }}{% endfor %}",
    "{% for k, (a, b) in {'x': (1, 2)}.items() %}{{ k, a, b }}{% endfor %}{% for k in d %}{{ k }}{% endfor %}",
    "{% for x in [] %}a{% else %}b{% endfor %}{% for x in xs %}{% break %}{% else %}c{% endfor %}",
    "{% for x in range(9) %}{% if x == 1 %}{% continue %}{% elif x == 3 %}{% break %}{% endif %}{{ x }}{% endfor %}",
    "{% set v = 0 %}{% for x in xs %}{{ v }}{% set v = x %}{{ v }}{% endfor %}{{ v }}{{ x }}",
    "{% for x in xs %}{% for y in 'ab' %}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% set n = namespace(t='') %}{% for x in xs %}{% set n.t = n.t ~ x %}{% endfor %}{{ n.t }}",
    "{% set a = 'x' + 'y' %}{% set b = a + '1' %}{% set c = a + '2' %}{{ a, b, c, b + b }}",
    "{% set a = [1, 2, 3][:2] %}{% set b = a + [4] %}{% set c = a + [5] %}{{ a, b, c }}",
    "{% set a, b = 1, 2 %}{% set t | upper | trim %} x{{ a }} {% endset %}{{ t, b }}",
    "{% set g = xs | select %}{{ g | first }}{{ g | list }}{{ g | list }}",
    "{% macro m(a, b=a + 1, c=none) %}{{ a, b, c, late }}{% endmacro %}{% set late = 1 %}{{ m(1) }}{{ m(c=3, a=2) }}",
    "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{% endmacro %}{{ f(100) | length }}",
    "{% macro m(a) %}{{ a is defined, x }}{% set s = 1 %}{% endmacro %}{% for x in xs %}{{ m() }}{% endfor %}{{ s }}",
    "{% filter upper | trim %} a {% endfilter %}{% generation %}b{% set v = 1 %}{% endgeneration %}{{ v }}",
    "a {% raw %}\n {{ b }} {% if %}\n  {% endraw %}\n c {%- raw -%} d {%- endraw -%} e",
    "{% if false %}{{ 1 | nonesuch }}{% endif %}{{ {'a': {'b': 1}} }}{{ '}}' }}",
    "a\r\n{% if true %}\r\nb\r{% endif %}\r\nc\r\n",
    "a\n\n",
]

FAULTS = [
    *("{{ " + e + " }}" for e in ["nothing.x", "nothing + 1", "'a' + 1", "1 / 0", "1 % 0", "1 < 'a'", "1 in none"]),
    *("{{ " + e + " }}" for e in ["none | length", "nothing | tojson", "xs | select | length", "s.split('')", "xs()"]),
    *("{{ " + e + " }}" for e in ["xs.append(1)", "d.update({})", "1 | nonesuch", "s | trim(1, 2)", "xs[::0]", "1 +"]),
    *["{{ 'a }}", "{{ 1", "{# a", "{% raw %}a", "{% if 1 %}", "{% endif %}", "{% break %}", "{% include 'x' %}"],
    *["{% for x in none %}{% endfor %}", "{% set a, b = xs %}", "{% set d.x = 1 %}", "{{ '%s %s' % 1 }}"],
    "{% macro m() %}{% endmacro %}{{ m(1) }}",
]


def compare(templates):
    results = chats.run_jobs([{"template": template, "variables": VARIABLES} for template in templates])
    expected = [chats.reference(template, variables=VARIABLES) for template in templates]
    for template, result, text in zip(templates, results, expected, strict=True):
        assert result.get("text") == text, (template, result.get("error"))
    return expected


@pytest.mark.parametrize("template", ["{{ " + e + " }}" for e in EXPRESSIONS] + STATEMENTS)
def test_renders_as_jinja2_does(template):
    assert compare([template])[0]


def test_fails_where_jinja2_does():
    assert compare(FAULTS) == [None] * len(FAULTS)


def test_white_space_control():
    rng = random.Random(1)
    gaps = ["", " ", "\n", "\n  ", " \n\t", "a ", "\n\n", "\u00a0", "\r\n"]

    def tag():
        left, right = rng.choice(["", "-", "+"]), rng.choice(["", "-", "+"])
        forms = [f"{{%{left} set v = 1 {right}%}}", f"{{#{left} c {right}#}}", f"{{{{{left} 1 {right.strip('+')}}}}}"]
        return rng.choice(gaps) + rng.choice(forms) + rng.choice(gaps)

    assert None not in compare(["".join(tag() for _ in range(3)) for _ in range(300)])


def test_slices():
    bounds = ["", "0", "2", "-1", "-9", "9"]
    cases = itertools.product(["'aé東🌧z'", "xs"], bounds, bounds, ["", "2", "-1", "-2"])
    assert compare(["".join(f"{{{{ {x}[{a}:{b}:{c}] }}}}|" for x, a, b, c in cases)])[0]


def test_floats_print_as_in_python():
    rng = random.Random(2)
    numbers = [round(rng.uniform(-1, 1), rng.randint(1, 17)) * 10.0 ** rng.randint(-20, 20) for _ in range(2000)]
    assert chats.run_job(template="{{ v }}", variables={"v": numbers})["text"] == str(numbers)


def test_a_template_may_change_its_own_lists():
    template = "{% set q = [1, 2] %}{% set p = q[:] %}{{ q.pop(0) }}{% set _ = q.append(3) %}{{ q.pop() }}{{ q, p }}"
    assert chats.run_job(template=template)["text"] == "13([2], [1, 2])"


def looped(body):
    return "{% set n = namespace(v='xx', l=[]) %}{% for i in range(99999) %}" + body + "{% endfor %}"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{% set s = 'x' * 1000000 %}" + looped("{{ 'y' in s }}"), "steps"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "deep"),
        ("{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}", "deep"),
        ("{{ 1" + " + 1" * 5000 + " }}", "deep"),
        ("{% if 1 %}" * 5000, "deep"),
        (looped("{% set n.l = [n.l] %}") + "{{ n.l | tojson }}", "deep"),
        ("{% set l = [] %}{{ l.append(l) }}{{ l == l }}", "deep"),
        (looped("{% set n.v = n.v + n.v %}"), "MiB of text"),
        (looped("{% set n.l = range(99999) %}"), "MiB of memory"),
        ("{{ range(100001) }}", "100000 items"),
        ("{{ 2 ** 64 }}", "64 bits"),
        ("x" * (2**20 + 1), "longer than 1 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_limits(template, cause):
    result = chats.run_job(template=template)
    assert result["limit"] and cause in result["error"] and "--raw" in result["next"]


def test_growing_a_string_takes_linear_memory():
    template = looped("{% set n.v = n.v + '0123456789' %}") + "{{ n.v | length }}"
    assert chats.run_job(template=template)["text"] == "999992"


def test_an_error_names_its_line():
    assert (
        chats.run_job(template="a\n{# b\n#}\n{{ user.name }}")["error"] == "chat template, line 4: 'user' is undefined"
    )

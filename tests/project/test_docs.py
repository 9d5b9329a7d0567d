"""Runs the code in the manual and in the docstrings."""

import doctest
import inspect
import re

import keras
import pytest
import tensorflow as tf

import graft_trees
import tf_graft
from support.paths import PROJECT, matching

PAGES = [*matching(PROJECT, "*.md"), *matching(PROJECT / "docs", "*.md")]
CODE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PUBLIC = {
    f"{module.__name__}.{name}": value
    for module in (tf_graft, tf_graft.layers, tf_graft.optimizers, tf_graft.trees)
    for name in module.__all__
    if callable(value := getattr(module, name))
}
# Methods too, except those whose meaning Keras sets.
PUBLIC |= {
    f"{owner}.{name}": getattr(value, name)
    for owner, value in PUBLIC.items()
    for name in vars(value)
    if name[0] != "_"
    and callable(getattr(value, name))
    and not any(hasattr(base, name) for base in (keras.Layer, keras.Optimizer))
}


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_has_an_example_that_works(name):
    names = {"graft_trees": graft_trees, "keras": keras, "tf": tf, "tf_graft": tf_graft}
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed


@pytest.mark.parametrize("name", PUBLIC)
def test_every_argument_is_described_where_it_is_taken(name):
    value = PUBLIC[name]
    is_layer = inspect.isclass(value) and issubclass(value, keras.Layer)
    taken = inspect.signature(value.__init__ if is_layer else value).parameters
    described = re.findall(r"^ +([\w{}]+): ", value.__doc__, re.MULTILINE)
    described = {each.format(j=j) for each in described for j in (1, 2)}
    assert set(taken) - described <= {"self", "args", "kwargs", "fields", "format_version"}
    assert not re.search(r"\b[Aa]s in `", value.__doc__)


def page_case(page):
    is_slow = any(re.search(r"\b(fit|export)\(", each) for each in CODE.findall(page.read_text()))
    return pytest.param(page, id=page.name, marks=[pytest.mark.slow] * is_slow)


@pytest.mark.parametrize("page", [page_case(x) for x in PAGES if CODE.search(x.read_text())])
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    script.write_text("\n".join(CODE.findall(page.read_text())))
    names = {}
    exec(compile(script.read_text(), script, "exec"), names)
    assert names.keys() & {"graft_trees", "tf_graft", "trees"}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", CODE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_links_lead_somewhere():
    links = [
        (page, *link)
        for page in PAGES
        for link in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", CODE.sub("", page.read_text()))
    ]
    assert links
    for page, file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists(), f"{page.name}: {file}"
        assert not anchor or anchor in anchors(target), f"{page.name}: {file}#{anchor}"

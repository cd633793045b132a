"""A notebook merges by cell, and stays as its editor wrote it."""

import json
from codecs import BOM_UTF8

import pytest

from plait.core.textmerge import candidates

LAYOUTS = {
    "jupyter": lambda data: (json.dumps(data, indent=1, ensure_ascii=False) + "\n").encode(),
    "windows": lambda data: BOM_UTF8 + json.dumps(data, indent=2).replace("\n", "\r\n").encode(),
    "one line": lambda data: json.dumps(data, separators=(",", ":")).encode(),
}


@pytest.fixture(params=LAYOUTS)
def save(request):
    def saved(*cells, version="3.11", ids=True):
        cells = [{key: value for key, value in each.items() if ids or key != "id"} for each in cells]
        metadata = {"language_info": {"name": "python", "version": version}}
        return LAYOUTS[request.param]({"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5})

    return saved


def cell(id, source, run=None, **metadata):
    outputs = [{"name": "stdout", "output_type": "stream", "text": [f"run {run}\n"]}] if run else []
    fields = {"cell_type": "code", "execution_count": run, "id": id, "metadata": metadata, "outputs": outputs}
    return fields | {"source": source.splitlines(keepends=True)}


def merges(*versions):
    return candidates("a.ipynb", *versions)


@pytest.mark.parametrize("ids", [True, False])
def test_both_sides_add_a_cell_and_run_the_notebook_again(save, ids):
    def first(run):
        return cell("a", "import os", run)

    one, two = cell("b", "one('é')", 3), cell("c", "two()", 5)
    found = merges(
        save(first(1), ids=ids),
        save(first(2), one, version="3.12", ids=ids),
        save(first(4), two, version="3.13", ids=ids),
    )
    assert found == [save(first(2), *added, version="3.12", ids=ids) for added in ((one, two), (two, one))]


@pytest.mark.parametrize("ids", [True, False])
def test_a_cell_that_both_sides_edited_merges_as_code_and_has_no_run_of_other_code(save, ids):
    base, ours, theirs = (
        cell("a", "%time\nplot(x)", 1),
        cell("a", "%time\nplot(x, title='é')", 2, tags=["slow"]),
        cell("a", "%time\nplot(x, log=True)\nshow()", 3),
    )
    merged = cell("a", "%time\nplot(x, title='é', log=True)\nshow()", tags=["slow"])
    assert merges(*(save(each, ids=ids) for each in (base, ours, theirs)))[0] == save(merged, ids=ids)


def test_outputs_go_with_the_source_that_made_them(save):
    edited = cell("a", "f(2)", 3)
    assert merges(save(cell("a", "f(1)", 1)), save(cell("a", "f(1)", 2)), save(edited)) == [save(edited)]


def test_a_deleted_cell_stays_deleted_if_the_other_side_only_ran_it(save):
    kept = cell("a", "keep()")
    base, deleted = save(kept, cell("b", "f(1)", 1)), save(kept)
    assert merges(base, deleted, save(kept, cell("b", "f(1)", 2))) == [deleted]
    assert merges(base, deleted, save(kept, cell("b", "f(2)", 2))) == []


def test_the_code_of_all_cells_is_judged_together(save):
    first, imports = cell("a", "%time\nx = 1"), cell("b", "import os")
    assert merges(save(first), save(first, cell("b", "rate = 1")), save(first, cell("c", "rate = 2"))) == []
    assert merges(save(first, imports), save(first), save(first, imports, cell("c", "os.sync()"))) == []


def test_two_values_in_one_cell_have_no_candidate(save):
    assert merges(*(save(cell("a", f"x = {value}")) for value in range(3))) == []
    assert merges(*(save(cell("a", "x", owner=value)) for value in range(3))) == []


@pytest.mark.parametrize("broken", [b"", b"{", b"[1]", b'{"cells": 3}', b'{"cells": [{"cell_type": 1, "source": 2}]}'])
def test_a_file_that_is_no_notebook_has_no_candidate(save, broken):
    assert merges(save(cell("a", "x")), save(cell("a", "y")), broken) == []

"""Every example in the manual prints what the page shows, and every link leads somewhere."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
outputs = SimpleNamespace(**runpy.run_path(str(ROOT / "docs/outputs.py")))


def name(page):
    return page.relative_to(ROOT).as_posix()


def text(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [p for p in PAGES if outputs.EXAMPLE.search(text(p))], ids=name)
def test_the_examples_run_and_print_what_is_shown(page):
    for example, printed in outputs.run(page):
        if example["output"] is not None:
            remedy = f"run python docs/outputs.py {name(page)}"
            assert outputs.wording(example["output"]) == outputs.wording(printed), remedy


def test_an_output_goes_stale_by_its_words_but_not_by_its_numbers_or_dates():
    shown = outputs.wording("Raise savings to $8,600 by May 1, 2026 (head 3:9fc2)")
    assert outputs.wording("Raise savings to $900 by June 30, 2027 (head 12:a07e)") == shown
    assert outputs.wording("Raise income to $8,600 by May 1, 2026 (head 3:9fc2)") != shown


def test_refreshing_a_page_adds_replaces_and_removes_outputs(tmp_path):
    def page_of(*examples):
        return "\nProse.\n\n".join(
            f"```python\n{code}\n```\n" + (f"\n```text\n{output}\n```\n" if output else "")
            for code, output in examples
        )

    page = tmp_path / "page.md"
    page.write_text(page_of(("n = 1", "old"), ("print(n)", ""), ("print(n + 1)", "old")))
    outputs.refresh(page)
    assert text(page) == page_of(("n = 1", ""), ("print(n)", "1"), ("print(n + 1)", "2"))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]

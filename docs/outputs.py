"""Run the examples of Markdown pages, and write what each one prints in a text block under it.

python docs/outputs.py docs/tutorial.md docs/advice.md
"""

import calendar
import io
import re
import sys
import types
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
import pandas as pd

EXAMPLE = re.compile(
    r"(?P<example>^```python\n(?P<code>.*?)^```\n)(\n```text\n(?P<output>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)
# What may differ between days and between versions of the libraries: anything that holds a digit,
# such as a number or a hash, the name of a month, and the dtype under a Series.
VARIABLE = re.compile(rf"\w*\d\w*|\b({'|'.join(calendar.month_name[1:])})\b|dtype: \w+")


def run(page: Path) -> list[tuple[re.Match[str], str]]:
    """Run a page's examples in order, in an empty folder. Return each with what it printed."""
    text, results = page.read_text(encoding="utf-8"), []
    # A real module, so that what the examples define can be pickled.
    module = sys.modules["example"] = types.ModuleType("example")
    matplotlib.use("agg")
    whole_tables = pd.option_context(
        "display.width", 100, "display.max_columns", None, "display.max_colwidth", None
    )
    with TemporaryDirectory() as folder, chdir(folder), whole_tables:
        for example in EXAMPLE.finditer(text):
            lines_before = "\n" * text.count("\n", 0, example.start("code"))
            with redirect_stdout(io.StringIO()) as printed:
                exec(compile(lines_before + example["code"], str(page), "exec"), vars(module))
            lines = printed.getvalue().rstrip().splitlines()
            results.append((example, "".join(f"{line.rstrip()}\n" for line in lines)))
    return results


def wording(output: str) -> list[str]:
    """Return the words of an output, which stay the same wherever and whenever it is run."""
    return re.findall(r"\w+", VARIABLE.sub("", output))


def refresh(page: Path) -> None:
    blocks = (
        example["example"] + (f"\n```text\n{printed}```\n" if printed else "")
        for example, printed in run(page)
    )
    text = EXAMPLE.sub(lambda _: next(blocks), page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for argument in sys.argv[1:] or sys.exit(__doc__):
        refresh(Path(argument))

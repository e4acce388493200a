"""Run the Python examples of Markdown pages, and check the output that the pages show.

    python docs/run_examples.py [--update] [page ...]

A page's ```python blocks run in order in an empty folder. A ```text block that directly follows
one is its output. A ```console block there is output that varies from run to run, and is not
checked. With --update, both are rewritten, and each PNG that the page shows from img/ and saves
under that name is copied there.
"""

import argparse
import contextlib
import io
import math
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parent
EXAMPLE = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(?:\n```(?P<kind>text|console)\n(?P<output>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)
NUMBER = re.compile(r"(-?\d+\.?\d*(?:e[-+]?\d+)?)")


def same(shown, printed):
    """Equal but for spacing, and for last digits that depend on the machine."""
    left, right = (NUMBER.split("".join(f"{w};" for w in t.split())) for t in (shown, printed))
    return left[::2] == right[::2] and all(
        math.isclose(float(a), float(b), rel_tol=2e-3, abs_tol=1.1e-4)
        for a, b in zip(left[1::2], right[1::2], strict=True)
    )


def run_page(page, update):
    text, names, stale = page.read_text(encoding="utf-8"), {"__name__": "example"}, []

    def run(example):
        line = text.count("\n", 0, example.start("code"))
        with contextlib.redirect_stdout(io.StringIO()) as stream:
            exec(compile("\n" * line + example["code"], str(page), "exec"), names)
        printed = "".join(f"{row.rstrip()}\n" for row in stream.getvalue().splitlines())
        if example["kind"] is None:
            return example[0]
        if example["kind"] == "text" and not same(example["output"], printed):
            stale.append(f"{page.name}:{line} now prints:\n{printed}")
        return f"```python\n{example['code']}```\n\n```{example['kind']}\n{printed}```\n"

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        rewritten = EXAMPLE.sub(run, text)
        if update:
            page.write_text(rewritten, encoding="utf-8")
            for image in Path().glob("*.png"):
                if f"img/{image.name}" in text:
                    shutil.copy(image, DOCS / "img")
    return [] if update else stale


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pages", nargs="*", type=Path)
    parser.add_argument("--update", action="store_true")
    arguments = parser.parse_args()
    os.environ["MPLBACKEND"] = "Agg"
    pages = arguments.pages or [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
    stale = [report for page in pages for report in run_page(page.resolve(), arguments.update)]
    sys.exit("\n".join(stale) or None)


if __name__ == "__main__":
    main()

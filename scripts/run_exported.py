"""Runs a notebook's examples and tests against the exported package, with no nbdev.

nbdev runs a notebook's own copy of the cells that it exports. This skips those, so it can measure coverage, and can try
versions of fastcore that nbdev does not work with. Cells behind the `full` flag are left out.
"""

import json
import re
import sys
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import matplotlib


def run(notebook: Path) -> None:
    namespace = {"__name__": "notebook"}
    for number, cell in enumerate(json.loads(notebook.read_text(encoding="utf-8"))["cells"]):
        source = "".join(cell["source"]) if cell["cell_type"] == "code" else ""
        if module := re.match(r"#\| default_exp ([\w.]+)", source):
            namespace = vars(import_module(f"miniai.{module[1]}".removesuffix(".__init__"))) | namespace
        elif not re.match(r"#\| (export|full)", source):
            exec(compile(source, f"{notebook.name}, cell {number}", "exec"), namespace)


if __name__ == "__main__":
    matplotlib.use("agg")
    notebook = Path(sys.argv[1]).resolve()
    sys.path.insert(0, str(notebook.parent))
    with chdir(notebook.parent):
        run(notebook)

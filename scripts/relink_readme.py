"""Points the links of the generated README at the notebooks, since the site's pages are not in the repository."""

import re
from pathlib import Path

readme = Path(__file__).parents[1] / "README.md"
text = readme.read_text(encoding="utf-8")
text = re.sub(r"\]\((?:\./)?([\w/]+\.(?:ipynb|qmd))\)", r"](nbs/\1)", text)
readme.write_text(text, encoding="utf-8")

"""Language codes as people write them."""

import re

# The SavedModel applies the same pattern in its graph, so it must stay valid RE2.
REGION_PATTERN = r"[-_].*"


def normalize_language(code: str) -> str:
    """`DE`, ` de `, `de-AT` and `de_DE` all give `de`. An empty code stays empty."""
    return re.sub(REGION_PATTERN, "", code.strip().lower())

"""The claims of the papers: what each needs, in which order to run them, their verdicts, and the page."""

"""Checking a claim against a long text: sentences, the search for evidence, and the page that shows it."""

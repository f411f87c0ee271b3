from tests.analysis.conftest import labels, make_table, result_of, xnli_languages

__all__ = ["labels", "make_table", "result_of", "xnli_languages"]

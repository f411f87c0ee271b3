from tests.report.conftest import make_table, result_of, xnli_languages

__all__ = ["make_table", "result_of", "xnli_languages"]

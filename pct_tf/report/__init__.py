"""Scores to tables and plots, beside the published figures. No TensorFlow."""

from pct_tf.report.files import write_report
from pct_tf.report.formats import format_markdown, format_report, format_scores_csv
from pct_tf.report.latex import format_latex
from pct_tf.report.sections import Report, build_report
from pct_tf.report.tsne import check_figure_path, plot_mask_states

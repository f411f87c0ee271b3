"""What to ask: labels, templates and label words. No TensorFlow."""

from pct_tf.tasks.languages import normalize_language
from pct_tf.tasks.task import LabelWord, Prompt, Task
from pct_tf.tasks.task_file import TaskSource, load_task, task_to_toml
from pct_tf.tasks.template import PLAIN_PAIR, Placeholder, Template

"""The systems that run_tasks.py sets beside each other."""

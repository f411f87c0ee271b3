"""A stored run, and what it answers: predictions, scores and calibration."""

"""PCT (Qi et al. 2022) and its baselines. Start with model.py, which has equations 1 to 5 and the training step."""

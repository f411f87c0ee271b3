"""What a user's own task adds to the paper: the NLI read-out, the token match, calibration and thresholds."""

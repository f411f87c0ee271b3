"""What to ask and with which settings, and the steps from text to token ids and from logits to a label."""

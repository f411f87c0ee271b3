"""A pretrained encoder: its files, its tokenizer, its weights, and two ways to compute its forward pass."""

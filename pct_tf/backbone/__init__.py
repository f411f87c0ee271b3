"""A pretrained encoder: its files, its tokenizer, its weights and its forward pass."""

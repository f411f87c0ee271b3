"""The tokenizer of XLM-R and DeBERTa."""

"""Dalli (2020): word vectors, their alignment, and the BiLSTM and attention classifiers over them."""

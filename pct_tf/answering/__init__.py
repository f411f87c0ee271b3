"""The steps from a pair of texts to its answer, all but the model.

    pair -> language -> question -> packed ids -> [the model] -> logits -> offset -> probabilities -> label

`steps.py` has them in NumPy, and the `graph_` files in TensorFlow ops. Both work from the same two values, `Asking`
and `Deciding`, which an export stores.
"""

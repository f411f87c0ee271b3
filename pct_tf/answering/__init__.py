"""The steps from a pair of texts to its answer, all but the model.

    pair -> language -> search -> questions -> packed ids -> [the model] -> logits -> the weakest question's
         -> offset -> probabilities -> label

The `graph_` files have them in TensorFlow ops, and the others in NumPy. Both work from the same two values, `Asking`
and `Deciding`, which an export stores.
"""

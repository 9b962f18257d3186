"""How many causes the findings have, by labels that a model gave them."""

"""The parts of `check`: the user's files, inputs for a model, its pieces, and their tests."""

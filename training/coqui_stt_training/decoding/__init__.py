"""From a model's outputs to text."""

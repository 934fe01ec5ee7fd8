"""The model families, a folder each. Only `model.py` imports TensorFlow."""

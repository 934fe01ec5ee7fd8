"""TensorFlow, on clips padded to one length, so that XLA can compile a step for a GPU."""

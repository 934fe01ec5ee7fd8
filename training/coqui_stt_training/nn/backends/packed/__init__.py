"""TensorFlow, on clips stored end to end, so that no work is spent on padding."""

"""HuBERT, whose network is wav2vec 2.0's."""

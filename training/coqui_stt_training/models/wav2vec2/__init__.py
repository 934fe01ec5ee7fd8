"""wav2vec 2.0 with a CTC head. XLS-R and MMS are of this family."""

"""CTC forced alignment: from frames and text to timed words, and the files that hold them."""

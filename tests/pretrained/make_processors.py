"""Writes data/processor_N: what transformers N saves beside a model. Run it under 4 and under 5."""

from pathlib import Path

import transformers

DATA = Path(__file__).with_name("data")

if __name__ == "__main__":
    extractor = transformers.Wav2Vec2FeatureExtractor(sampling_rate=8000, do_normalize=False)
    tokenizer = transformers.Wav2Vec2CTCTokenizer(str(DATA / "base" / "vocab.json"))
    folder = DATA / f"processor_{transformers.__version__.partition('.')[0]}"
    transformers.Wav2Vec2Processor(extractor, tokenizer).save_pretrained(folder)

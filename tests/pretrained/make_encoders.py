"""Writes tiny random models of the newer families, and their outputs. Needs transformers 5."""

import json
import shutil

import numpy as np
import safetensors.torch
import torch
import transformers as hf

from tests.pretrained.make_models import DATA, TOKENS
from tests.pretrained.make_models import SIZES as WAV2VEC2_SIZES

SIZES = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
PIECES = ["<unk>", "▁t", "he", "▁the", "▁a", "in", "▁", *"etaoinsrhldcumfpgwybvkxjqz'", "<pad>"]


def randomised(model):
    for key, weight in model.eval().state_dict().items():
        if weight.is_floating_point():
            is_gain = weight.ndim == 1 and key.endswith(("weight", "running_var"))
            weight.normal_(1.0 * is_gain, 0.2)
    return model


def save(name, model, extractor, outputs):
    model.save_pretrained(DATA / name)
    extractor.save_pretrained(DATA / name)
    (DATA / name / "generation_config.json").unlink(missing_ok=True)
    np.save(DATA / name / ("logits.npy" if name.endswith("ctc") else "hidden.npy"), outputs)


def w2v_bert(audio):
    extractor = hf.SeamlessM4TFeatureExtractor()
    features = extractor(audio, sampling_rate=16000, return_tensors="pt", pad_to_multiple_of=None)
    sizes = SIZES | {"intermediate_size": 24, "conv_depthwise_kernel_size": 5}
    sizes |= {"left_max_position_embeddings": 9, "right_max_position_embeddings": 3}
    model = randomised(hf.Wav2Vec2BertModel(hf.Wav2Vec2BertConfig(**sizes)))
    save("w2v_bert", model, extractor, model(features.input_features).last_hidden_state[0])
    config = hf.Wav2Vec2BertConfig(**sizes, add_adapter=True, vocab_size=len(TOKENS))
    model = randomised(hf.Wav2Vec2BertForCTC(config))
    save("w2v_bert_ctc", model, extractor, model(features.input_features).logits[0])
    (DATA / "w2v_bert_ctc/vocab.json").write_text(json.dumps({t: n for n, t in enumerate(TOKENS)}))


def parakeet(audio):
    extractor = hf.ParakeetFeatureExtractor()
    features = extractor(audio, sampling_rate=16000, return_tensors="pt")
    valid = features.input_features[:, : features.attention_mask.sum()]
    sizes = SIZES | {"intermediate_size": 24, "subsampling_conv_channels": 4}
    config = hf.ParakeetCTCConfig(
        encoder_config=sizes, vocab_size=len(PIECES), pad_token_id=len(PIECES) - 1
    )
    model = randomised(hf.ParakeetForCTC(config))
    save("parakeet_ctc", model, extractor, model(valid).logits[0])
    vocabulary = {"type": "BPE", "vocab": {piece: n for n, piece in enumerate(PIECES[:-1])}}
    (DATA / "parakeet_ctc/tokenizer.json").write_text(json.dumps({"model": vocabulary}))
    plain = dict.fromkeys(("attention_bias", "convolution_bias", "scale_input"), False)
    model = randomised(hf.ParakeetEncoder(hf.ParakeetEncoderConfig(**sizes, **plain)))
    save("parakeet", model, extractor, model(valid).last_hidden_state[0])


def whisper(audio):
    """transformers takes only clips that fill its table of positions."""
    extractor = hf.WhisperFeatureExtractor()
    features = extractor(audio, sampling_rate=16000, padding="longest", return_tensors="pt")
    sizes = {
        "d_model": 16,
        "encoder_layers": 3,
        "encoder_attention_heads": 2,
        "encoder_ffn_dim": 24,
    }
    sizes |= {"decoder_layers": 1, "decoder_attention_heads": 2, "decoder_ffn_dim": 2}
    sizes |= {"max_source_positions": features.input_features.shape[2] // 2, "vocab_size": 2}
    unused = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), 0)
    config = hf.WhisperConfig(**sizes, **unused, decoder_start_token_id=0, max_target_positions=2)
    model = randomised(hf.WhisperForConditionalGeneration(config))
    hidden = model.model.encoder(features.input_features).last_hidden_state[0]
    save("whisper", model, extractor, hidden)


def hubert(audio):
    extractor = hf.Wav2Vec2FeatureExtractor()
    config = hf.HubertConfig(**WAV2VEC2_SIZES, feat_proj_layer_norm=False)
    model = randomised(hf.HubertForCTC(config))
    inputs = extractor(audio, sampling_rate=16000, return_tensors="pt").input_values
    save("hubert_ctc", model, extractor, model(inputs).logits[0])
    shutil.copy(DATA / "base/vocab.json", DATA / "hubert_ctc")


def mms_adapter(audio):
    """For the model in `large`, with three labels of its own."""
    folder, model = DATA / "mms", hf.Wav2Vec2ForCTC.from_pretrained(DATA / "large").eval()
    shapes = {key: weight.shape for key, weight in model._get_adapters().items()}
    shapes |= {"lm_head.weight": (4, 16), "lm_head.bias": (4,)}
    folder.mkdir(exist_ok=True)
    tensors = {key: 0.3 * torch.randn(shape) for key, shape in shapes.items()}
    safetensors.torch.save_file(tensors, folder / "adapter.aka.safetensors")
    (folder / "vocab.json").write_text(json.dumps({"aka": {"<pad>": 0, "|": 2, "ɔ": 1, "a": 3}}))
    model.config._name_or_path = str(folder)
    model.load_adapter("aka")
    inputs = hf.Wav2Vec2FeatureExtractor()(audio, sampling_rate=16000, return_tensors="pt")
    np.save(folder / "logits.npy", model(inputs.input_values).logits[0])


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    for make in (w2v_bert, parakeet, whisper, hubert, mms_adapter):
        make(np.random.default_rng(0).normal(0.05, 0.1, 24123).astype(np.float32))

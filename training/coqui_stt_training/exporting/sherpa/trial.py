"""Runs an export in sherpa-onnx. It ends its process on an error, so it gets one of its own.

Arguments: the model, its tokens, `streaming` or `offline`, and a .npy file of samples.
"""

import json
import sys

import numpy as np

_RATE, _BANDS, _FRAMES_SHOWN = 16_000, 80, 20


def _run(model: str, tokens: str, kind: str, samples: str) -> dict[str, object]:
    import sherpa_onnx

    audio = np.load(samples)
    if kind == "offline":
        recognizer = sherpa_onnx.OfflineRecognizer.from_omnilingual_asr_ctc(model, tokens)
        stream = recognizer.create_stream()
        stream.accept_waveform(_RATE, audio)
        recognizer.decode_stream(stream)
        return {"text": stream.result.text}
    recognizer = sherpa_onnx.OnlineRecognizer.from_nemo_ctc(tokens, model, num_threads=1)
    stream = recognizer.create_stream()
    stream.accept_waveform(_RATE, audio)
    features = np.reshape(stream.get_frames(0, _FRAMES_SHOWN), (-1, _BANDS)).tolist()
    while recognizer.is_ready(stream):
        recognizer.decode_stream(stream)
    return {"text": recognizer.get_result(stream), "features": features}


if __name__ == "__main__":
    print(json.dumps(_run(*sys.argv[1:])))

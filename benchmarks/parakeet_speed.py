"""Time Parakeet's greedy decoding of a manifest beside transformers', as whole processes.

python benchmarks/parakeet_speed.py MANIFEST --transformers PYTHON [--dtypes float32 bfloat16]

With --onnx FILE, it also times `evaluate_export` on that export.
"""

import argparse
import csv
import re
import subprocess
import sys
import time
from pathlib import Path


def theirs(name, manifest, dtype):
    import soundfile
    import torch
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(name)
    model = transformers.AutoModelForCTC.from_pretrained(name, dtype=getattr(torch, dtype)).eval()
    for row in csv.DictReader(Path(manifest).read_text("utf-8").splitlines()):
        audio, rate = soundfile.read(Path(manifest).parent / row["wav_filename"], dtype="float32")
        inputs = processor(audio, sampling_rate=rate, return_tensors="pt").to(model.dtype)
        with torch.inference_mode():
            print(row["transcript"], *processor.batch_decode(model.generate(**inputs)), sep="\t")


def timed(*command):
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - began, done.stdout


def ours(name, module, *flags):
    seconds, output = timed(sys.executable, "-m", f"coqui_stt_training.{module}", *flags)
    wer = float(re.search(r"Test on .* WER: ([\d.]+)", output)[1])
    print(f"| {name} | {seconds:.0f} s | {100 * wer:.2f} |", flush=True)


def main():
    if sys.argv[1] == "theirs":
        return theirs(*sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest")
    parser.add_argument("--transformers", help="a Python that has PyTorch and transformers")
    parser.add_argument("--dtypes", nargs="*", default=["float32", "bfloat16"])
    parser.add_argument("--precisions", nargs="*", default=["int8", "float32"])
    parser.add_argument("--onnx")
    parser.add_argument("--model", default="nvidia/parakeet-ctc-0.6b")
    args = parser.parse_args()
    import jiwer

    flags = "--pretrained_model", args.model, "--test_files", args.manifest
    for precision in args.precisions:
        more = "--frozen_precision", precision, "--export_beam_width", "1"
        ours(f"evaluate, {precision}", "evaluate", *flags, *more)
    for dtype in args.dtypes:
        seconds, output = timed(
            args.transformers, __file__, "theirs", args.model, args.manifest, dtype
        )
        references, texts = zip(*(line.split("\t") for line in output.splitlines()), strict=True)
        wer = jiwer.wer(list(references), list(texts))
        print(f"| transformers, {dtype} | {seconds:.0f} s | {100 * wer:.2f} |", flush=True)
    if args.onnx:
        ours("ONNX Runtime", "evaluate_export", "--model", args.onnx, "--csv", args.manifest)
    return None


if __name__ == "__main__":
    main()

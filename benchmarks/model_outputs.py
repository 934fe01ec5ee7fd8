"""Store a model's probabilities for manifests, as input for the decoder's benchmarks."""

import argparse

import numpy as np

from coqui_stt_training import api
from coqui_stt_training.auditing.run import prepare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    model = parser.add_mutually_exclusive_group(required=True)
    for name in ("checkpoint_dir", "pretrained_model"):
        model.add_argument(f"--{name}", default="")
    for name in ("manifest", "output"):
        parser.add_argument(f"--{name}", required=True, nargs="+")
    args = parser.parse_args()
    config = api.make_config(
        load_checkpoint_dir=args.checkpoint_dir,
        pretrained_model=args.pretrained_model,
        test_files=args.manifest,
    )
    prepared = prepare(config, "evaluate")
    alphabet = prepared.choice.spec.alphabet
    by_id = {output.sample.id: output for output in api.outputs_on_test_sets(config, prepared)}
    for dataset, path in zip(prepared.test, args.output, strict=True):
        outputs = [by_id[sample.id] for sample in dataset.samples if sample.id in by_id]
        np.savez(
            path,
            names=[output.sample.id for output in outputs],
            references=[output.reference for output in outputs],
            labels=alphabet.labels,
            piece_count=alphabet.piece_count,
            **{str(index): output.probabilities for index, output in enumerate(outputs)},
        )


if __name__ == "__main__":
    main()

"""Store a checkpoint's probabilities for a manifest, as input for the decoder's benchmark."""

import argparse

import numpy as np

from coqui_stt_training import api
from coqui_stt_training.auditing.run import prepare
from coqui_stt_training.data.loader import Loader


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("checkpoint_dir", "manifest", "output"):
        parser.add_argument(f"--{name}", required=True)
    args = parser.parse_args()
    config = api.make_config(load_checkpoint_dir=args.checkpoint_dir, test_files=[args.manifest])
    prepared = prepare(config, "evaluate")
    acoustic = api.load_acoustic_model(config, prepared.choice)
    with Loader(prepared.bad_samples.report) as loader:
        outputs = [one for batch in acoustic.over(prepared.test[0], 16, loader) for one in batch]
    np.savez(
        args.output,
        references=[output.reference for output in outputs],
        labels=prepared.choice.spec.alphabet.labels,
        **{str(index): output.probabilities for index, output in enumerate(outputs)},
    )


if __name__ == "__main__":
    main()

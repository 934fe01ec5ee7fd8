"""Decodes the test sets and reports on them."""

import itertools
from collections.abc import Iterator, Sequence

from coqui_stt_training.base import log
from coqui_stt_training.base.progress import Progress
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.data.batching import in_coqui_order
from coqui_stt_training.data.loader import Loader
from coqui_stt_training.data.sample import Dataset, Sample
from coqui_stt_training.decoding.decoders import Decoder
from coqui_stt_training.evaluation.error_rates import decode_and_score, set_result
from coqui_stt_training.evaluation.long_form import run_dataset
from coqui_stt_training.evaluation.reporting import Reporter
from coqui_stt_training.evaluation.results import SampleResult, SetResult
from coqui_stt_training.inference.acoustic import AcousticModel
from coqui_stt_training.inference.examples import ModelOutput

# Enough to keep the decoder's threads busy, whatever the batch size.
_CLIPS_DECODED_AT_ONCE = 16


def run_tests(
    config: SttConfig,
    acoustic: AcousticModel,
    decoder: Decoder,
    datasets: Sequence[Dataset],
    loader: Loader,
) -> list[SetResult]:
    reporter = Reporter(config, acoustic.model.spec.alphabet)
    for dataset in datasets:
        log.plain(f"Testing model on {dataset.name}")
        samples: list[SampleResult] = []
        rows: list[Sample] = []
        outputs = outputs_for_test(config, acoustic, dataset, loader)
        while group := list(itertools.islice(outputs, _CLIPS_DECODED_AT_ONCE)):
            samples += decode_and_score(group, decoder)
            rows += [output.sample for output in group]
        reporter.add(set_result(dataset.name, samples), rows)
    return reporter.finish()


def outputs_for_test(
    config: SttConfig, acoustic: AcousticModel, dataset: Dataset, loader: Loader
) -> Iterator[ModelOutput]:
    dataset = in_coqui_order([dataset], config.reverse_test, config.limit_test)
    steps = -(-len(dataset) // config.test_batch_size)
    batches = run_dataset(
        acoustic, dataset, config.test_batch_size, loader, config.show_progressbar
    )
    with Progress("Test epoch", steps, show=config.show_progressbar) as progress:
        for step, outputs in enumerate(batches, 1):
            progress.update(step, f"Steps: {step}")
            yield from outputs

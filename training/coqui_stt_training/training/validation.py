"""Scores the dev and metrics sets, decoding greedily."""

from collections.abc import Callable, Sequence

from coqui_stt_training.base import log
from coqui_stt_training.config.settings import SttConfig
from coqui_stt_training.data.batching import fingerprint, in_coqui_order
from coqui_stt_training.data.loader import Loader
from coqui_stt_training.data.sample import Dataset
from coqui_stt_training.decoding.decoders import greedy_decoder
from coqui_stt_training.evaluation.error_rates import decode_and_score, set_result
from coqui_stt_training.evaluation.long_form import run_dataset
from coqui_stt_training.evaluation.results import SampleResult, SetResult
from coqui_stt_training.inference.acoustic import AcousticModel
from coqui_stt_training.training.phases import Phase, show_phase
from coqui_stt_training.training.replicas import Replicas


class Validator:
    """`between_batches` may raise to abandon a pass."""

    def __init__(
        self,
        phase: Phase,
        datasets: Sequence[Dataset],
        config: SttConfig,
        loader: Loader,
        replicas: Replicas,
        between_batches: Callable[[], None],
        limit: int = 0,
    ) -> None:
        self.datasets = [in_coqui_order([data], config.reverse_dev, limit) for data in datasets]
        self.fingerprint = fingerprint(self.datasets)
        self.clip_count = sum(map(len, self.datasets))
        self._phase = phase
        self._config = config
        self._loader = loader
        self._replicas = replicas
        self._between_batches = between_batches

    def run(self, acoustic: AcousticModel, epoch: int) -> SetResult:
        """Logs each set, and returns them pooled."""
        pooled: list[SampleResult] = []
        for dataset in self.datasets:
            steps = -(-len(dataset) // (self._config.dev_batch_size * self._replicas.cluster.size))
            bars = self._config.show_progressbar
            with show_phase(self._phase, epoch, steps, bars, dataset.name) as update:
                result = self._score(acoustic, dataset, update)
            log.info(
                f"{self._phase.title} after epoch {epoch} on {dataset.name} - "
                f"WER: {result.wer:f}, CER: {result.cer:f}, mean loss {result.loss:f}"
            )
            pooled += result.samples
        return SetResult(self._phase.title, pooled)

    def run_quietly(self, acoustic: AcousticModel) -> SetResult:
        results = [self._score(acoustic, dataset, lambda *_: None) for dataset in self.datasets]
        return SetResult(
            self._phase.title, [sample for result in results for sample in result.samples]
        )

    def fingerprint_of(self, result: SetResult) -> str:
        """Of the clips that a pass scored. Only scores with the same one can be compared."""
        if len(result.samples) == self.clip_count:
            return self.fingerprint
        scored = {sample.wav_filename for sample in result.samples}
        subsets = []
        for data in self.datasets:
            rows = [row for row, sample in enumerate(data.samples) if sample.id in scored]
            subsets.append(Dataset(data.name, [data.samples[r] for r in rows], data.seconds[rows]))
        return fingerprint(subsets)

    def _score(
        self, acoustic: AcousticModel, dataset: Dataset, update: Callable[[int, float], None]
    ) -> SetResult:
        decoder = greedy_decoder(acoustic.model.spec.alphabet)
        samples: list[SampleResult] = []
        loss_sum = 0.0
        own = slice(self._replicas.cluster.index, None, self._replicas.cluster.size)
        share = Dataset(dataset.name, dataset.samples[own], dataset.seconds[own])
        step = 0
        batches = run_dataset(
            acoustic, share, self._config.dev_batch_size, self._loader, False, self._between_batches
        )
        for step, outputs in enumerate(batches, 1):
            self._between_batches()
            samples += decode_and_score(outputs, decoder)
            loss_sum += sum(output.loss for output in outputs)
            update(step, loss_sum / max(1, len(samples)))
        shares = self._replicas.gather([vars(sample) for sample in samples])
        result = set_result(dataset.name, [SampleResult(**row) for rows in shares for row in rows])
        update(step, result.loss)
        return result

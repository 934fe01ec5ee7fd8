"""TFLite: Coqui STT's streaming graph where the model fits it, else ours for a chunk or a clip."""

from pathlib import Path

from coqui_stt_training.base.errors import SttError
from coqui_stt_training.compat.export.tflite import streaming_model
from coqui_stt_training.exporting.checking import Written, refuse_if_different
from coqui_stt_training.exporting.source import Source
from coqui_stt_training.nn.backends.graph.tflite import Quantization, TfliteGraph
from stt.acoustic.base import METADATA_KEY
from stt.acoustic.opening import open_acoustic_model
from stt.acoustic.whole_clip import INPUT, OUTPUT
from stt.tflite.reader import Operation, read_operations
from stt.tflite.runner import skip_greeting

# Writing and running a float file takes about five times its size in memory.
_MOST_WEIGHTS_CHECKED_IN_FLOAT = 125_000_000


def write(source: Source, path: Path) -> Written:
    """An 8-bit file must be a float one that has passed its check, but for rounded weights."""
    skip_greeting()
    if not source.config.export_quantize:
        return _write(source, path, "none")
    exact = None
    if source.spec.parameter_count <= _MOST_WEIGHTS_CHECKED_IN_FLOAT:
        refuse_if_different(_write(source, path, "none"), source)
        exact = read_operations(path.read_bytes())
    written = _write(source, path, "by matrix" if source.spec.fits_coqui_graph else "by output")
    if exact and not all(map(_is_rounding_of, read_operations(path.read_bytes()), exact)):
        raise SttError(
            f"{path.name}'s 8-bit weights are off by more than rounding, so nothing was exported. "
            "Add --export_quantize false."
        )
    return written


def _write(source: Source, path: Path, quantization: Quantization) -> Written:
    graph, streams = TfliteGraph(quantization, source.outer_weights), source.spec.fits_coqui_graph
    ours = _chunk_step if source.description.chunking else _whole_clip
    path.write_bytes((streaming_model if streams else ours)(graph, source))
    run = open_acoustic_model(path).probabilities
    return Written(path.name, run, quantization != "none", pads_last_frame=streams)


def _is_rounding_of(operation: Operation, exact: Operation) -> bool:
    for ours, theirs in zip(operation.constants, exact.constants, strict=True):
        if ours and theirs:
            step = 1.0 if ours.scales is None else ours.scales[:, None]
            allowed = 0.0 if ours.scales is None else 0.501 * step
            if (abs(ours.values * step - theirs.values) > allowed).any():
                return False
    return operation.name == exact.name


def _chunk_step(graph: TfliteGraph, source: Source) -> bytes:
    result, carry = source.write_chunk_step(graph.input)
    outputs = {name: one.handle for name, one in ({OUTPUT: result} | carry.as_outputs()).items()}
    return graph.writer.finish(outputs, {METADATA_KEY: source.description.to_json().encode()})


def _whole_clip(graph: TfliteGraph, source: Source) -> bytes:
    result = source.write_network(graph.input(INPUT, [-1]))
    description = source.description
    lengths = [description.min_samples + n * description.hop_samples for n in (1, 50)]
    metadata = {METADATA_KEY: description.to_json().encode()}
    return graph.writer.finish({OUTPUT: result.handle}, metadata, lengths)

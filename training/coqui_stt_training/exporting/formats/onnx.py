"""ONNX: a graph of a chunk or of a whole clip. Past 2 GB, its weights lie in a second file."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from coqui_stt_training.exporting.checking import Written
from coqui_stt_training.exporting.plan import LARGEST_FILE
from coqui_stt_training.exporting.source import Source
from coqui_stt_training.nn.backends.graph.onnx import OnnxGraph
from stt.acoustic.base import METADATA_KEY
from stt.acoustic.opening import open_acoustic_model
from stt.acoustic.whole_clip import INPUT, OUTPUT


def write(source: Source, path: Path) -> Written:
    with new_graph(source, path) as graph:
        if chunking := source.description.chunking:
            result, carry = source.write_chunk_step(graph.input)
            graph.output(OUTPUT, result, [chunking.frames, source.spec.classes])
            for (name, value), shape in zip(
                carry.as_outputs().items(), carry.shapes.values(), strict=True
            ):
                graph.output(name, value, shape)
        else:
            result = source.write_network(graph.input(INPUT, ["samples"]))
            graph.output(OUTPUT, result, ["frames", source.spec.classes])
    path.write_bytes(graph.finish({METADATA_KEY: source.description.to_json()}))
    return Written(path.name, open_acoustic_model(path).probabilities)


@contextmanager
def new_graph(source: Source, path: Path, quantizes: bool = False) -> Iterator[OnnxGraph]:
    is_large = source.spec.parameter_count * (1 if quantizes else 4) > LARGEST_FILE
    with Path(f"{path}.data").open("wb") if is_large else nullcontext() as external_data:
        yield OnnxGraph(external_data, quantizes, source.outer_weights)

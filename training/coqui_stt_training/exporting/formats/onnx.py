"""ONNX: a whole-clip graph, for every model. Past 2 GB, its weights lie in a second file."""

from contextlib import nullcontext
from pathlib import Path

from coqui_stt_training.exporting.checking import Written
from coqui_stt_training.exporting.plan import LARGEST_FILE
from coqui_stt_training.exporting.source import Source
from coqui_stt_training.nn.backends.graph.onnx import OnnxGraph
from stt.acoustic.base import METADATA_KEY
from stt.acoustic.opening import open_acoustic_model
from stt.acoustic.whole_clip import INPUT, OUTPUT


def write(source: Source, path: Path) -> Written:
    is_large = 4 * source.spec.parameter_count > LARGEST_FILE
    with Path(f"{path}.data").open("wb") if is_large else nullcontext() as external_data:
        graph = OnnxGraph(external_data)
        result = source.write_network(graph.input(INPUT, ["samples"]))
    metadata = {METADATA_KEY: source.description.to_json()}
    path.write_bytes(graph.finish(OUTPUT, result, ["frames", source.spec.classes], metadata))
    return Written(path.name, open_acoustic_model(path).probabilities)

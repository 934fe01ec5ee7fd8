"""ONNX: a whole-clip graph, for every model."""

from pathlib import Path

from coqui_stt_training.exporting.checking import Written
from coqui_stt_training.exporting.source import Source
from coqui_stt_training.nn.backends.graph.onnx import OnnxGraph
from stt.acoustic.base import METADATA_KEY
from stt.acoustic.opening import open_acoustic_model
from stt.acoustic.whole_clip import INPUT, OUTPUT


def write(source: Source, path: Path) -> Written:
    graph = OnnxGraph()
    result = source.write_network(graph.input(INPUT, ["samples"]))
    metadata = {METADATA_KEY: source.description.to_json()}
    path.write_bytes(graph.finish(OUTPUT, result, ["frames", source.spec.classes], metadata))
    return Written(path.name, open_acoustic_model(path).probabilities)

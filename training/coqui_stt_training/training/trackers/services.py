"""The child process of `Relay`: passes a spool's records to Weights & Biases or MLflow."""

import itertools
import json
import os
import select
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Record = dict[str, Any]

_PROJECT = "coqui-stt"
_MOST_METRICS_IN_A_REQUEST = 500


def to_wandb(start: Record, batches: Iterator[list[Record]]) -> None:
    import wandb

    run = wandb.init(
        project=os.environ.get("WANDB_PROJECT", _PROJECT),
        dir=os.environ.get("WANDB_DIR", start["folder"]),
        name=os.environ.get("WANDB_NAME", start["name"]),
        id=start["run_id"],
        resume="allow",
        config=start["flags"],
        allow_val_change=True,
    )
    # W&B's own step may never go back, and ours does after a kill.
    run.define_metric("*", step_metric="global_step")
    for record in itertools.chain.from_iterable(batches):
        values = record.get("scalars", {})
        if stem := record.get("stem"):
            number, caption = record["number"], record["caption"]
            values[f"dev/audio_{number}"] = wandb.Audio(f"{stem}.wav", caption=caption)
            values[f"dev/picture_{number}"] = wandb.Image(f"{stem}.png", caption=caption)
        run.log(values | {"global_step": record["step"]})
    run.finish()


def to_mlflow(start: Record, batches: Iterator[list[Record]]) -> None:
    import mlflow
    from mlflow.entities import Metric, Param

    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", _PROJECT)
    experiment = mlflow.set_experiment(name).experiment_id
    client, tags = mlflow.MlflowClient(), {"coqui_stt_run": start["run_id"]}
    # The server chooses its own ids, so ours is a tag.
    query = f"tags.coqui_stt_run = '{start['run_id']}'"
    runs = client.search_runs([experiment], query)
    run = runs[0] if runs else client.create_run(experiment, None, tags, start["name"])
    run_id = run.info.run_id
    client.update_run(run_id, status="RUNNING")
    client.log_dict(run_id, start["flags"], "flags.json")
    # A parameter can be set only once.
    fresh = {name: v for name, v in start["flags"].items() if name not in run.data.params}
    client.log_batch(run_id, params=[Param(n, str(v)[:500]) for n, v in fresh.items()])
    for batch in batches:
        now = int(1000 * time.time())
        metrics = [
            Metric(name, value, now, record["step"])
            for record in batch
            for name, value in record.get("scalars", {}).items()
        ]
        for first in range(0, len(metrics), _MOST_METRICS_IN_A_REQUEST):
            client.log_batch(run_id, metrics[first : first + _MOST_METRICS_IN_A_REQUEST])
        for record in (record for record in batch if "stem" in record):
            client.log_text(run_id, record["caption"], f"dev/{Path(record['stem']).name}.txt")
            for suffix in (".wav", ".png"):
                client.log_artifact(run_id, record["stem"] + suffix, "dev")
    client.set_terminated(run_id)


def follow(path: Path) -> Iterator[list[Record]]:
    """The records that have arrived, about once a second, until standard input closes."""
    unfinished, is_last, wait = "", False, 0
    with path.open() as file:
        while not is_last:
            is_last, wait = bool(select.select([sys.stdin], [], [], wait)[0]), 1
            *lines, unfinished = (unfinished + file.read()).split("\n")
            yield [json.loads(line) for line in lines]


def main(service: str, spool: str) -> None:
    batches = follow(Path(spool, "records.jsonl"))
    start, *first = next(batches)
    {"wandb": to_wandb, "mlflow": to_mlflow}[service](start, itertools.chain([first], batches))
    shutil.rmtree(spool, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

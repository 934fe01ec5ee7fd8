#!/usr/bin/env bash
# Installs, trains a small model on the bundled synthetic speech, and tests it on voices that it
# has not heard. Any arguments go to the trainer.
set -euo pipefail
source "$(dirname "$0")/_environment.sh"
use_environment ""

mkdir -p "$root/demo-output"
model=$(mktemp -d "$root/demo-output/model-XXXX")
python -m coqui_stt_training.train \
  --train_files "$root/data/demo/train.csv" \
  --dev_files "$root/data/demo/dev.csv" \
  --test_files "$root/data/demo/test.csv" \
  --checkpoint_dir "$model" \
  --model_type conformer --model_size tiny --max_steps 800 \
  --batch_seconds 10 --consistency_weight 0 --report_count 2 "$@"
echo "The model is in $model"

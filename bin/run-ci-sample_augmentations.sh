#!/usr/bin/env bash
# Checks that each of five augmentations changes the audio, which is otherwise left as it is.
source "$(dirname "$0")/_scenario.sh"

clip one.wav
printf 'wav_filename\n%s' "$root/data/demo/clips/train-002.opus" >noise.csv
play() { python "$root/bin/play.py" --source one.wav --number 1 --quiet true --pipe true "$@"; }
compare() { python "$root/bin/compare_samples.py" --no-success-output "$@" one.wav played.wav; }
play --random true >played.wav
compare
for spec in "overlay[source=noise.csv,snr=20]" "reverb[delay=50,decay=2]" \
  "resample[rate=4000]" "codec[bitrate=4000]" volume; do
  play --random_seed 1 --augment "$spec" >played.wav
  compare --if-differ
done

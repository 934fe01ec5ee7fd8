"""The CTC loss and its gradient in plain operations, which XLA compiles for any device.

The states are the labels with blanks around them. Memory is frames times states.
"""

from typing import Any

import tensorflow as tf

_NEVER = -1e30
# Each turn of a loop costs a GPU a launch or two.
_FRAMES_A_TURN = 4


def ctc_loss(
    logits: tf.Tensor, lengths: tf.Tensor, labels: tf.Tensor, label_lengths: tf.Tensor
) -> tf.Tensor:
    """As `nn.ctc.ctc_loss`. A clip that is too short has an infinite loss and no gradient."""
    losses, gradient = _forward_backward(tf.stop_gradient(logits), lengths, labels, label_lengths)
    # This is zero, and has that gradient.
    change = tf.reduce_sum(tf.stop_gradient(gradient) * (logits - tf.stop_gradient(logits)), [1, 2])
    return tf.stop_gradient(losses) + change


@tf.function(jit_compile=True, autograph=False)  # type: ignore[untyped-decorator]
def _forward_backward(*inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    logits, lengths, labels, label_lengths = inputs
    clips, frames, blank = tf.shape(logits)[0], tf.shape(logits)[1], logits.shape[2] - 1
    pairs = tf.stack([labels, tf.fill(tf.shape(labels), blank)], axis=2)
    classes = tf.pad(tf.reshape(pairs, [clips, -1]), [[0, 0], [1, 0]], constant_values=blank)
    states, last = tf.range(tf.shape(classes)[1]), 2 * label_lengths[:, None]
    at_first, at_last = (tf.where(tf.equal(states, at), 0.0, _NEVER) for at in (0 * last, last))

    # After its clip's end, a path can only wait in the last blank. So one frame more is needed.
    log_probabilities, more = tf.nn.log_softmax(logits), _FRAMES_A_TURN - frames % _FRAMES_A_TURN
    emissions = tf.gather(log_probabilities, classes, axis=2, batch_dims=1)
    emissions = tf.where((states <= last)[:, None], emissions, _NEVER)
    present = tf.sequence_mask(lengths, frames + more)[..., None]
    emissions = tf.where(present, tf.pad(emissions, [[0, 0], [0, more], [0, 0]]), at_last[:, None])

    # Backward is forward with time and the states reversed, so one loop does both.
    both = _arrivals(
        tf.concat([emissions, emissions[:, ::-1, ::-1]], axis=0),
        tf.concat([classes, classes[:, ::-1]], axis=0),
        tf.concat([at_first, at_last[:, ::-1]], axis=0),
    )
    forward, backward = tf.split(both, 2)
    likelihoods = tf.reduce_max(forward[:, -1] + at_last, axis=1)
    by_state = tf.nn.softmax(forward + emissions + backward[:, ::-1, ::-1])[:, :frames]
    gradient = tf.exp(log_probabilities) - by_state @ tf.one_hot(classes, blank + 1)
    is_short = likelihoods < _NEVER / 2
    gradient = tf.where(present[:, :frames] & ~is_short[:, None, None], gradient, 0.0)
    return tf.where(is_short, float("inf"), -likelihoods), gradient


def _arrivals(emissions: tf.Tensor, classes: tf.Tensor, start: tf.Tensor) -> tf.Tensor:
    """The log probability of reaching each state at each frame, before that frame's emission."""
    clips, frames, states = tf.unstack(tf.shape(emissions))

    def shifted(values: tf.Tensor, count: int, filler: Any = _NEVER) -> tf.Tensor:
        return tf.pad(values, [[0, 0], [count, 0]], constant_values=filler)[:, :states]

    skipping = tf.where(tf.not_equal(classes, shifted(classes, 2, -1)), 0.0, _NEVER)

    def turn(before: tuple[tf.Tensor, tf.Tensor], rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        total, arrivals = before[0], []
        for row in tf.unstack(rows, _FRAMES_A_TURN):
            ways = total, shifted(total, 1), shifted(total, 2) + skipping
            most = tf.maximum(tf.maximum(ways[0], ways[1]), ways[2])
            arrivals.append(most + tf.math.log(tf.add_n([tf.exp(way - most) for way in ways])))
            total = arrivals[-1] + row
        return total, tf.stack(arrivals)

    turns = tf.reshape(tf.transpose(emissions, [1, 0, 2]), [-1, _FRAMES_A_TURN, clips, states])
    _, arrivals = tf.scan(turn, turns, (start, turns[0]))
    return tf.transpose(tf.reshape(arrivals, [frames, clips, states]), [1, 0, 2])

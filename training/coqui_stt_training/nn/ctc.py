"""The CTC loss, with the blank as the last class."""

import tensorflow as tf


def ctc_loss(
    logits: tf.Tensor, lengths: tf.Tensor, labels: tf.Tensor, label_lengths: tf.Tensor
) -> tf.Tensor:
    """The negative log likelihood of each clip's labels."""
    # Sparse labels reach the C++ kernel; dense ones take a path that is 25 times slower.
    # The mask comes from the lengths because label 0 is a real label.
    present = tf.where(tf.sequence_mask(label_lengths, tf.shape(labels)[1]))
    sparse = tf.SparseTensor(present, tf.gather_nd(labels, present), tf.shape(labels, tf.int64))
    return tf.compat.v1.nn.ctc_loss(sparse, tf.cast(logits, tf.float32), lengths, time_major=False)


def consistency_loss(logits: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Between the two halves of a batch, frame by frame, each as the other's fixed target.

    This is the consistency term of CR-CTC, up to a constant: a cross-entropy for each direction.
    """
    log_probabilities = tf.nn.log_softmax(logits)
    targets = tf.stop_gradient(tf.exp(tf.concat(tf.split(log_probabilities, 2)[::-1], axis=0)))
    present = tf.sequence_mask(lengths, tf.shape(logits)[1], tf.float32)
    return -tf.reduce_sum(tf.reduce_sum(targets * log_probabilities, axis=-1) * present)

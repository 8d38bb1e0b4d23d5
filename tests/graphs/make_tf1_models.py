"""Make TensorFlow 1 models for the tests, inside its container: make_tf1_models.py FOLDER

The network has what old training graphs have: a device, a training flag, a loop, a loss and an optimiser.
"""

import os
import sys

import numpy as np
import tensorflow as tf

folder = sys.argv[1]
tf.set_random_seed(0)
random = np.random.RandomState(0)
image = tf.placeholder(tf.float32, [None, 6, 6, 2], "image")
labels = tf.placeholder(tf.int32, [None], "labels")
training = tf.placeholder(tf.bool, [], "is_training")
with tf.device("/gpu:0"):
    x = tf.layers.conv2d(image, 4, 3)
x = tf.layers.dropout(tf.layers.batch_normalization(x, training=training), training=training)
with tf.variable_scope("rows", use_resource=True):
    _, state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(5), tf.reshape(x, [-1, 4, 16]), dtype=tf.float32)
logits = tf.layers.dense(state, 3)
scores = tf.nn.softmax(logits, name="scores")
loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
step = tf.group(
    tf.train.GradientDescentOptimizer(0.1).minimize(loss), tf.get_collection(tf.GraphKeys.UPDATE_OPS)
)

with tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as session:
    session.run(tf.global_variables_initializer())
    batch = random.normal(size=[4, 6, 6, 2]).astype("float32")
    session.run(step, {image: batch, labels: [0, 1, 2, 0], training: True})
    answers = session.run(scores, {image: batch, training: False})
    np.savez(os.path.join(folder, "samples.npz"), **{"in|image:0": batch, "out|scores:0": answers})
    tf.train.Saver().save(session, os.path.join(folder, "checkpoint", "model.ckpt"), global_step=1)
    tf.saved_model.simple_save(session, os.path.join(folder, "saved"), {"image": image}, {"scores": scores})
    tf.train.write_graph(session.graph_def, folder, "unfrozen.pb", as_text=False)

"""Use counter.pb as a Python app would, in a TensorFlow container, and print what it sees as JSON."""

import json
import threading

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
THREADS, SESSIONS = 8, 25
with open("/app/counter.pb", "rb") as file:
    GRAPH = v1.GraphDef.FromString(file.read())


def session_of(grappler):
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(GRAPH, name="")
    config = v1.ConfigProto(inter_op_parallelism_threads=THREADS, use_per_session_threads=True)
    config.graph_options.rewrite_options.disable_meta_optimizer = not grappler
    return v1.Session(graph=graph, config=config)


def first_runs(grappler):
    """The total after so many first runs at once, of which one is given a tensor that it fails on."""
    with session_of(grappler) as session:
        add = session.make_callable("add/before:0", ["add/x:0"])
        start, ids = threading.Barrier(THREADS + 2), []

        def work():
            start.wait()
            add(np.ones(16, "float32"))

        def look_up():
            start.wait()
            ids.extend(session.run("word/id:0", {"word/word:0": ["b", "?"]}).tolist())

        def fail():
            start.wait()
            try:
                session.run("opkiln/restore")
            except tf.errors.InvalidArgumentError:
                return

        threads = [threading.Thread(target=job) for job in [work] * THREADS + [look_up, fail]]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return (float(session.run("total/total:0")), *ids)


def refilled_input():
    """TensorFlow does not copy an array that is aligned."""
    room = np.zeros(64, "float32")
    frame = room[-room.ctypes.data % 64 // 4 :][:16]
    with session_of(True) as session:
        frame[:] = 1
        session.run("add/before:0", {"add/x:0": frame})
        frame[:] = 2
        return float(session.run("add/before:0", {"add/x:0": frame})[0])


def wrapped():
    function = v1.wrap_function(lambda: tf.import_graph_def(GRAPH, name=""), [])
    add = function.prune("add/x:0", "add/before:0")
    return [float(add(tf.fill([16], value))[0]) for value in (3.0, 4.0)]


seen = {f"grappler {on}": sorted({first_runs(on) for _ in range(SESSIONS)}) for on in (False, True)}
print(json.dumps({**seen, "refilled": refilled_input(), "wrapped": wrapped()}))

"""TensorFlow's part in exporting a feature-column model. It runs in 2.15, which also reads older models.

The job names the model and a task. `freeze` writes frozen.pb and frozen.json. `answer` runs the
model itself on rows.jsonl, and writes tensorflow.npy and the embedding tables. Nothing here is shared with
preprocess.py, so that the proof compares two separate paths.
"""

import json
from typing import Any, Dict, Iterator, List, Tuple

import numpy as np
import tensorflow.compat.v1 as tf

from .protocol import RefusedError, serve

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
Cells = Dict[str, List[List[Any]]]


def one_thread() -> Any:
    """A session's settings, under which its numbers do not depend on the number of cores."""
    return tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)


def load(job: Any) -> Any:
    session = tf.Session(graph=tf.get_default_graph(), config=one_thread())
    if "tags" in job:
        tf.saved_model.loader.load(session, job["tags"], job["model"])
        return session
    with open("serving.pb", "rb") as file:
        tf.import_graph_def(tf.GraphDef.FromString(file.read()), name="")
    if job["restore"]:
        session.run(job["restore"]["op"], {job["restore"]["path"]: job["model"]})
    session.run(job["initialisers"])
    return session


def inlined(graph: Any, outputs: List[str]) -> Any:
    """Inline the graph's calls: TensorFlow 2 saves a model as one, whose inside the split must see."""
    from tensorflow.python.grappler import tf_optimizer

    for function in graph.library.function:
        function.attr.pop("api_implements", None)
        for node in function.node_def:
            node.attr.pop("_lower_using_switch_merge", None)
    meta = tf.MetaGraphDef(graph_def=graph)
    # Fetched nodes keep their names, and the ones that hold state are not merged or dropped.
    kept = [
        node.name for node in graph.node if node.op in ("VarHandleOp", "Placeholder") or "Table" in node.op
    ]
    meta.collection_def["train_op"].node_list.value.extend(outputs + kept)
    config = tf.ConfigProto()
    rewrites = config.graph_options.rewrite_options
    rewrites.min_graph_nodes, rewrites.function_optimization = -1, rewrites.AGGRESSIVE
    rewrites.optimizers.append("function")
    return tf_optimizer.OptimizeGraph(config, meta)


def freeze(job: Any, session: Any) -> None:
    outputs = [
        tf.identity(session.graph.get_tensor_by_name(name), "opkiln_result") for name in job["outputs"]
    ]
    names = [output.op.name for output in outputs]
    graph = tf.graph_util.extract_sub_graph(session.graph.as_graph_def(add_shapes=True), names)
    for node in graph.node:
        if node.op == "PlaceholderWithDefault" and node.name + ":0" in job["inputs"]:
            node.op, node.input[:] = "Placeholder", []
        node.device = ""
        node.attr.pop("_class", None)
        node.attr.pop("_lower_using_switch_merge", None)
    if any(node.op in CALLS for node in graph.node):
        graph = inlined(graph, names)
    graph = tf.graph_util.convert_variables_to_constants(session, graph, names)
    for node in graph.node:
        if node.op.endswith(("While", "If")):  # These shapes are those of the variables' handles.
            node.attr.pop("_output_shapes", None)
    with tf.Graph().as_default() as typed:
        tf.import_graph_def(graph, name="")
    graph, tables = typed.as_graph_def(add_shapes=True), {}
    for node in graph.node:
        ports = typed.get_operation_by_name(node.name).outputs
        node.attr["_output_types"].list.type.extend(port.dtype.as_datatype_enum for port in ports)
        if node.op in ("HashTableV2", "MutableHashTableV2"):
            handle = session.graph.get_tensor_by_name(node.name + ":0")
            types = {"Tkeys": node.attr["key_dtype"].type, "Tvalues": node.attr["value_dtype"].type}
            try:
                keys, values = session.run(tf.raw_ops.LookupTableExportV2(table_handle=handle, **types))
            except tf.errors.OpError:
                raise RefusedError(f'nothing in the model fills the table "{node.name}"') from None
            tables[node.name] = sorted(zip(map(plain, keys.tolist()), map(plain, values.tolist())))
    with open("frozen.pb", "wb") as file:
        file.write(graph.SerializeToString(deterministic=True))
    with open("frozen.json", "w") as text:
        json.dump({"lookup_tables": tables, "outputs": [output.name for output in outputs]}, text)


def plain(value: Any) -> Any:
    return value.decode("utf-8", "surrogateescape") if isinstance(value, bytes) else value


def native(column: Any, cell: Any) -> List[Any]:
    values = cell if isinstance(cell, list) else [cell]
    if column["dtype"] == "string":
        return [word.encode("utf-8", "surrogateescape") for word in values]
    return values


def filled(column: Any, cell: List[Any], length: int) -> List[Any]:
    """A cell, padded to `length` with its column's blank value."""
    blank = column["blank"] or ("" if column["dtype"] == "string" else 0)
    return cell + native(column, blank) * (length - len(cell))


def plain_feeds(column: Any, cells: List[List[Any]]) -> Iterator[Tuple[str, Any]]:
    dtype, shape = object if column["dtype"] == "string" else column["dtype"], column["shape"]
    longest = max(map(len, cells))
    if column["sparse"]:
        rest = [0] * (len(shape) - 1)
        places = [[row, place, *rest] for row, cell in enumerate(cells) for place in range(len(cell))]
        values = np.array([value for cell in cells for value in cell], dtype)
        indices = np.array(places, np.int64).reshape(-1, 1 + len(shape))
        yield from zip(column["tensors"], (indices, values, [len(cells), longest, *shape[1:]]))
        return
    step = int(np.prod([size for size in shape if size]))
    length = max(-(-longest // step), 1) * step
    dense = np.array([cell if len(cell) == length else filled(column, cell, length) for cell in cells], dtype)
    yield column["tensors"][0], dense.reshape([len(cells), *(size or -1 for size in shape)])


def example_parts(column: Any, cells: List[List[Any]]) -> Iterator[bytes]:
    """Each cell as an Example of one feature. Joined, serialised Examples parse as one."""
    kind = {"string": "bytes_list", "float32": "float_list"}.get(column["dtype"], "int64_list")
    required = not column["sparse"] and column["default"] is None
    length = int(np.prod(column["shape"])) if required else 0
    seen: Dict[Any, bytes] = {}
    for cell in cells:
        if tuple(cell) not in seen:
            example, values = tf.train.Example(), filled(column, cell, length)
            if values:
                getattr(example.features.feature[column["name"]], kind).value.extend(values)
            seen[tuple(cell)] = example.SerializeToString()
        yield seen[tuple(cell)]


def predict(job: Any, session: Any, batch: Cells, rows: List[int]) -> List[Any]:
    size = job["batch"]
    if size and len(rows) != size:  # The model was saved for one batch size.
        chunks = [(rows[at : at + size] + rows[:1] * size)[:size] for at in range(0, len(rows), size)]
        parts = zip(*(predict(job, session, batch, chunk) for chunk in chunks))
        return [np.concatenate(part)[: len(rows)] for part in parts]
    feeds: Dict[str, Any] = {}
    examples: Dict[str, List[Iterator[bytes]]] = {}
    for column in job["columns"]:
        cells = [batch[column["name"]][row] if column["name"] in batch else [] for row in rows]
        if column["example"]:
            examples.setdefault(column["example"], []).append(example_parts(column, cells))
        else:
            feeds.update(plain_feeds(column, cells))
    for tensor, columns in examples.items():
        feeds[tensor] = np.array([b"".join(parts) for parts in zip(*columns)], object)
    return [np.asarray(result) for result in session.run(job["outputs"], feeds)]


def finite_rows(results: List[Any], rows: List[int]) -> List[int]:
    good = np.ones(len(rows), bool)
    for result in results:
        finite = np.isfinite(result)
        good &= finite.reshape(len(rows), -1).all(axis=1) if result.shape[:1] == good.shape else finite.all()
    return [row for row, keep in zip(rows, good) if keep]


def answer_batch(job: Any, session: Any, batch: Cells, lines: Any) -> Tuple[List[int], List[Any]]:
    """The rows that have a finite answer, and the answers. Only a made-up row may be refused."""
    rows = list(range(len(next(iter(batch.values())))))
    try:
        results = predict(job, session, batch, rows)
    except tf.errors.OpError as whole:
        for row in list(rows):
            try:
                predict(job, session, batch, [row])
            except tf.errors.OpError as error:
                if lines:
                    raise RefusedError(error.message, lines[row]) from None
                rows.remove(row)
        print("refused:", whole.message.strip().splitlines()[0])
        results = predict(job, session, batch, rows) if rows else []
    finite = finite_rows(results, rows)
    if finite != rows:
        results = predict(job, session, batch, finite) if finite else []
    return finite, results


def answer(job: Any, session: Any) -> None:
    with open("rows.jsonl") as source, open("tensorflow.npy", "wb") as sink:
        for text in source:
            entry = json.loads(text)
            batch = {
                column["name"]: [native(column, cell) for cell in entry["cells"][column["name"]]]
                for column in job["columns"]
                if column["name"] in entry["cells"]
            }
            rows, results = answer_batch(job, session, batch, entry["lines"])
            for array in [np.array(rows, np.int64), *results] if rows else [np.zeros(0, np.int64)]:
                np.save(sink, array)
    write_embeddings(job["embeddings"])


def write_embeddings(tables: List[Any]) -> None:
    with tf.Graph().as_default(), open("frozen.pb", "rb") as file, open("embeddings.npy", "wb") as sink:
        fetches = [table["fetch"].rpartition(":")[0] for table in tables]
        tf.import_graph_def(
            tf.graph_util.extract_sub_graph(tf.GraphDef.FromString(file.read()), fetches), name=""
        )
        config = one_thread()
        # Grappler would run again for each table.
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with tf.Session(config=config) as frozen:
            for table in tables:
                feeds = {table["feed"]: np.arange(table["rows"])} if table["feed"] else {}
                np.save(sink, frozen.run(table["fetch"], feeds))


def work(job: Any) -> None:
    tf.disable_eager_execution()
    tf.logging.set_verbosity(tf.logging.ERROR)
    try:
        {"freeze": freeze, "answer": answer}[job["task"]](job, load(job))
    except tf.errors.OpError as error:
        raise RefusedError(error.message) from None
    except (ValueError, RuntimeError, KeyError, OSError) as error:
        raise RefusedError(str(error)) from None


if __name__ == "__main__":
    serve(work)

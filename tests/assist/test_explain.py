import json
import re
import subprocess
import time

import pytest

from opkiln.assist.explain import explain
from opkiln.assist.messages import known_messages

EXAMPLES = [(message, example) for message in known_messages() for example in message.examples]
AS_PASTED = [
    lambda text: (
        f"12-25 10:00:00.000  4121  4121 E AndroidRuntime: Caused by: {text}\n\tat a.B.c(B.java:7)\n"
    ),
    lambda text: text.replace(" ", "\r\n    "),
    lambda text: json.dumps({"error": text}),
    lambda text: text.replace("'", "&#39;").replace('"', "&quot;").replace("<", "&lt;"),
]


def test_each_message_has_exactly_its_own_explanation_however_it_is_pasted():
    for message, example in EXAMPLES:
        cause = re.sub(r"(\\\{\w+\\\})+", ".+", re.escape(message.cause))
        for paste in AS_PASTED:
            found = explain(paste(example))
            assert [bool(re.fullmatch(cause, each.cause)) for each in found] == [True], (example, found)


def test_every_pattern_fills_its_texts_and_is_one_alternative():
    for message in known_messages():
        assert message.examples
        for pattern in message.patterns:
            groups = dict.fromkeys(re.compile(pattern).groupindex, "x")
            assert (message.cause + message.mend).format_map(groups)
            outside = re.sub(r"\\.|\[(?:\\.|[^\]])+\]", "", pattern)
            while "(" in outside:
                outside = re.sub(r"\([^()]*\)", "", outside)
            assert "|" not in outside, pattern


def reported(number, text, right, wrong=None):
    return pytest.param(text, right, wrong, marks=pytest.mark.report(number), id=f"{number}-{text[:30]}")


NO_KERNEL = "Invalid argument: No OpKernel was registered to support Op '{}' with these attrs."


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        reported(1, "NodeDef mentions attr 'dilations' not in Op<name=Conv2D;", "opkiln export"),
        reported(2, "Op type not registered 'NonMaxSuppressionV3'", "newer than its TensorFlow"),
        reported(3, NO_KERNEL.format("DecodeJpeg"), "cut the graph"),
        reported(4, NO_KERNEL.format("Switch") + " [[Node: s = Switch[T=DT_BOOL]", "training switch"),
        reported(4, NO_KERNEL.format("Switch") + " [[Node: s = Switch[T=DT_INT64]", "dtype", "training"),
        reported(5, NO_KERNEL.format("Inv"), "--target TARGET"),
        reported(6, NO_KERNEL.format("Conv2D"), "no kernel for it"),
        reported(7, "No session factory registered for the given session options", "-force_load"),
        reported(8, "external/ndk/include/stdio.h:108:15: fatal error: 'stdio.h' file not found", "r16"),
        reported(9, "No such file or directory: '/home/a/Android/Sdk/ndk/25.2.9519653/platforms'", "r19"),
        reported(10, "Current Bazel version is 0.10.0, expected at least 0.4.5", "as text"),
        reported(11, "Checksum was e5fdee but wanted 6d43b9", "Never remove"),
        reported(
            12, 'File "tools/android/resource_extractor.py", line 67\n  print USAGE\nSyntaxError', "Python 2"
        ),
        reported(13, "gcc: internal compiler error: Killed (program cc1plus)", "memory"),
        reported(14, 'UnsatisfiedLinkError: couldn\'t find "libtensorflow_demo.so"', "one commit", "ABI"),
        reported(15, "E/RenderScript: Couldn't create cache directory", "app_id"),
        reported(16, "APK app.apk is not compatible with 16 KB devices.", "max-page-size"),
        reported(17, "Cannot infer shapes or values for node a/None_Lookup/LookupTableFindV2", "moves them"),
        reported(18, "Binary files a/libtensorflow.so and b/libtensorflow.so differ", "opkiln reproduce"),
        reported(19, "node a was passed float from b:0 incompatible with expected float_ref.", "--output"),
        reported(20, "node a was passed float from b:0 incompatible with expected resource.", "as state"),
        reported(21, NO_KERNEL.format("FIFOQueueV2"), "Cut the graph after it", "its recipe"),
        reported(22, "Not found: Op type not registered 'SqrtGrad'", "opkiln export", "`ops`"),
        reported(23, "Op type not registered 'FusedBatchNormV3' in binary running on localhost", "1.13.1"),
        reported(24, "Could not find variable dense/bias. This could mean that the variable", "Keras 3"),
        reported(25, "Node number 54 (FlexReluGrad) failed to prepare.", "Flex library", "training graph"),
        reported(26, "Select TensorFlow op(s), included in the given model, is(are) not", "opkiln init"),
        reported(
            27, 'cannot locate symbol "rand" referenced by "libtensorflow_inference.so"', "API level 21"
        ),
        reported(
            28,
            "no translator found for operation(s): LookupTableFindV2, StaticRegexReplace, StringSplit",
            "has none either",
            "moves them",
        ),
    ],
)
def test_each_public_report_gets_its_own_advice(text, right, wrong):
    (found,) = explain(text)
    assert right in f"{found.cause} {found.mend}"
    assert not wrong or wrong not in f"{found.cause} {found.mend}"


def test_harmless_lines_and_wrappers_give_way_to_the_cause():
    noise = """
        W/linker: libtensorflow_inference.so: unused DT entry: type 0x6ffffffe arg 0x1fd8
        E/art: No implementation found for long org.tensorflow.contrib.android.RunStats.allocate()
        E/AndroidRuntime: java.lang.RuntimeException: Failed to load model from 'file:///android_asset/m.pb'
    """
    assert len(explain(noise)) == 3
    assert explain(noise, vague=False) == []
    (found,) = explain(f"{noise}Caused by: Not a valid TensorFlow Graph serialization: Invalid GraphDef")
    assert found.matched == "Invalid GraphDef"


@pytest.mark.parametrize(
    "text",
    [
        "I/TensorFlowInferenceInterface: Successfully loaded model from 'file:///android_asset/m.pb'",
        "INFO: Created TensorFlow Lite delegate for select TF ops. TfLiteFlexDelegate delegate: 3 nodes",
        "error: No registered 'json' serializer",
        "fatal: could not open '.git/COMMIT_EDITMSG': Permission denied",
        "npm ERR! version '9.9' not found",
        "Segmentation fault (core dumped)",
        "Error: couldn't create cache directory: permission denied",
        "ld: library 'omp' not found",
        "FAISS native library not loaded: no module; using NumPy",
        "java.lang.NoClassDefFoundError: com/example/Log\n\tat org.tensorflow.Graph.close(Graph.java:7)",
    ],
)
def test_other_lines_are_not_taken_for_known_ones(text):
    assert explain(text) == []


def test_a_pasted_message_may_be_coloured_wrapped_and_curled(project):
    pasted = "\x1b[31mNodeDef mentions\r\n   attr \u2018dilations\u2019 not in Op<name=Conv2D\x1b[0m"
    with project.start("explain", "--json", stdin=subprocess.PIPE) as child:
        (found,) = json.loads(child.communicate(pasted)[0])["explanations"]
    assert "'dilations'" in found["cause"]
    assert found["mend"].startswith("opkiln export")


def test_a_utf16_log_and_an_unknown_message(project):
    project.write("log.txt", "Op type not registered 'Erf'".encode("utf-16"))
    assert "no op Erf" in project.run("explain", "--file", "log.txt").stdout
    assert "not a message that opkiln knows" in project.run("explain", "--message", "hello", status=1).stderr


def test_a_long_log_is_quick():
    start = time.process_time()
    assert len(explain("No implementation RenderScript x " * 30_000 + "No space left on device")) == 1
    assert time.process_time() - start < 10

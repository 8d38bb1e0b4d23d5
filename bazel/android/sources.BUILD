# The classes that TensorFlow's own android_tensorflow_inference_java holds.
filegroup(
    name = "java",
    srcs = glob(
        [
            "tensorflow/java/src/main/java/org/tensorflow/*.java",
            "tensorflow/java/src/main/java/org/tensorflow/types/*.java",
            "tensorflow/tools/android/inference_interface/java/**/*.java",
        ],
        allow_empty = False,
    ),
    visibility = ["//visibility:public"],
)

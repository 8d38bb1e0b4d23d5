"""TensorFlow 1.1 on iOS: the prebuilt CocoaPod, or its Make build."""

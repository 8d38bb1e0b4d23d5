"""Make a graph give TensorFlow's answers on OpenVINO's CPU plugin, or refuse it by name."""

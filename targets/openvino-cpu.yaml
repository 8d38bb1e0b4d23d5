schema: 1
description: OpenVINO's model.xml and model.bin, proven on its CPU plugin.
os: openvino
abi: x86_64
driver: openvino

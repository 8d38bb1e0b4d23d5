"""Split a frozen feature-column model between preprocess.py and OpenVINO."""

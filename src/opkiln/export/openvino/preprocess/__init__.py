"""The source of preprocess.py: cells.py, ops.py and main.py, joined into one file.

They import only the standard library, NumPy and FarmHash. opkiln also uses cells.py to read samples, so a
cell means the same in the proof as in the user's program.
"""

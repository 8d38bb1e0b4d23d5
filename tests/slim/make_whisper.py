"""Save the `generate` of the Whisper in /given, and its tokens for each /speech/*.wav, in this folder."""

import json
import wave
from pathlib import Path

import numpy as np
import tensorflow as tf
from transformers import TFWhisperForConditionalGeneration, WhisperFeatureExtractor

TOKENS = 16
#: The tokens that ask for English, for a transcript, and for no timestamps.
PROMPT = [[1, 50259], [2, 50359], [3, 50363]]

whisper = TFWhisperForConditionalGeneration.from_pretrained("/given")
extractor = WhisperFeatureExtractor.from_pretrained("/given")


@tf.function(input_signature=[tf.TensorSpec([1, 80, 3000], tf.float32, "input_features")])
def generate(input_features):
    return {"sequences": whisper.generate(input_features, max_new_tokens=TOKENS, forced_decoder_ids=PROMPT)}


function = generate.get_concrete_function()
module = tf.Module()
module.weights = list(function.variables)  # Saving the layers too would trace each of them.
tf.saved_model.save(module, "saved_model", function)

words = {number: word for word, number in json.loads(Path("/given/vocab.json").read_text()).items()}
samples, heard = {}, []
for number, path in enumerate(sorted(Path("/speech").glob("*.wav")), 1):
    with wave.open(str(path)) as file:
        sound = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 2**15
        features = extractor(sound, sampling_rate=file.getframerate(), return_tensors="np").input_features
    tokens = function(tf.constant(features))["sequences"].numpy()
    run = number if number > 1 else ""
    samples |= {f"in{run}|input_features:0": features, f"out{run}|sequences:0": tokens}
    heard.append("".join(words.get(token, "") for token in tokens[0]).replace("\u0120", " "))
np.savez("samples.npz", **samples)
Path("heard.json").write_text(json.dumps(heard))

"""Seeded WAV, JPEG, PNG, GIF and BMP files.

They are written here, from integers alone and with no compression, since a codec's bytes vary with its
version. None ends in a zero byte, which NumPy would drop.
"""

import struct
import zlib

import numpy as np

from opkiln.graphs.ir.tensors import Array

SAMPLE_RATE = 16000
_BLOCK = 8
_LONGEST_STORED = 65535


def picture(random: np.random.RandomState, height: int, width: int, channels: int) -> Array:
    """Patches of colour under noise: plain noise averages out, and every picture would give one answer."""
    patches = random.randint(0, 192, (4, 4, channels))
    rows, columns = np.arange(height) * 4 // height, np.arange(width) * 4 // width
    return np.asarray(patches[np.ix_(rows, columns)] + random.randint(0, 64, (height, width, channels)), "u1")


def sound(random: np.random.RandomState, samples: int, channels: int) -> Array:
    """Four triangle-wave notes, each of its own pitch and loudness, under a little noise."""
    time = np.arange(samples, dtype=np.int64)[:, None]
    note = time * 4 // samples
    periods, peaks = random.randint(4, 120, 4)[note], random.randint(500, 28000, 4)[note]
    wave = np.abs(time % periods * 4 * peaks // periods - 2 * peaks) - peaks
    return np.asarray(wave + random.randint(-400, 400, (samples, channels)), "<i2")


def without_last_zero(data: bytes) -> bytes:
    """The data with a one for its last byte, if that is a zero."""
    return data[:-1] + (data[-1:].strip(b"\0") or b"\1")


def wav(samples: Array) -> bytes:
    channels, data = samples.shape[1], samples.astype("<i2").tobytes()
    data = without_last_zero(data)
    form = struct.pack("<HHIIHH", 1, channels, SAMPLE_RATE, SAMPLE_RATE * 2 * channels, 2 * channels, 16)
    body = b"WAVEfmt " + struct.pack("<I", len(form)) + form + b"data" + struct.pack("<I", len(data)) + data
    return b"RIFF" + struct.pack("<I", len(body)) + body


def png(pixels: Array) -> bytes:
    height, width, channels = pixels.shape
    rows = b"".join(b"\0" + row.tobytes() for row in pixels)
    stream = b"\x78\x01"
    for start in range(0, len(rows), _LONGEST_STORED):
        part = rows[start : start + _LONGEST_STORED]
        stream += struct.pack("<?HH", start + len(part) == len(rows), len(part), len(part) ^ 0xFFFF) + part
    stream += struct.pack(">I", zlib.adler32(rows))
    header = struct.pack(">IIBBBBB", width, height, 8, (0, 4, 2, 6)[channels - 1], 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + stream, b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def jpeg(pixels: Array) -> bytes:
    """Each 8x8 block is flat, so that decoders, which round their transforms differently, all agree.

    Three channels are taken as Y, Cb and Cr.
    """
    height, width = pixels.shape[:2]
    levels = pixels[::_BLOCK, ::_BLOCK, : 3 if pixels.shape[2] > 2 else 1].astype(int) - 128
    channels = range(1, levels.shape[2] + 1)
    steps = np.diff(levels.reshape(-1, len(channels)), axis=0, prepend=0).ravel().tolist()
    bits = "".join(map(_flat_block, steps))
    bits += "1" * (-len(bits) % 8)
    scan = int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\0")
    frame = struct.pack(">BHHB", 8, height, width, len(channels))
    segments = (
        (0xDB, b"\0" + bytes([_BLOCK]) * 64),
        (0xC0, frame + b"".join(bytes([channel, 0x11, 0]) for channel in channels)),
        (0xC4, b"\x00" + bytes([0, 0, 0, 12]) + bytes(12) + bytes(range(12))),  # Four bits for each length.
        (0xC4, b"\x10" + bytes([1]) + bytes(15) + b"\0"),  # One bit ends a block.
        (0xDA, bytes([len(channels), *(byte for channel in channels for byte in (channel, 0)), 0, 63, 0])),
    )
    head = b"".join(struct.pack(">BBH", 0xFF, mark, len(body) + 2) + body for mark, body in segments)
    return b"\xff\xd8" + head + scan + b"\xff\xd9"


def _flat_block(step: int) -> str:
    """The bits of a block whose level is `step` above that of the one before."""
    length = abs(step).bit_length()
    value = f"{step if step > 0 else step + 2**length - 1:0{length}b}" if length else ""
    return f"{length:04b}{value}0"


def gif(pixels: Array) -> bytes:
    """One frame of 128 colours. Each code is then one byte, as long as the table is cleared in time."""
    height, width = pixels.shape[:2]
    palette = bytes(index * factor % 256 for index in range(128) for factor in (2, 7, 29))
    codes, clear, end = (pixels[..., 0] // 2).tobytes(), b"\x80", b"\x81"
    blocks = [*(clear + codes[start : start + 100] for start in range(0, len(codes), 100)), end, b""]
    screen = b"GIF87a" + struct.pack("<HHBBB", width, height, 0xF6, 0, 0) + palette
    frame = b"," + struct.pack("<HHHHBB", 0, 0, width, height, 0, 7)
    return screen + frame + b"".join(bytes([len(block)]) + block for block in blocks) + b";"


def bmp(pixels: Array) -> bytes:
    height, width, channels = pixels.shape
    data = b"".join(row.tobytes() + b"\1" * (-width * channels % 4) for row in pixels)
    data = without_last_zero(data)
    info = struct.pack("<IiiHHIIiiII", 40, width, height, 1, 8 * channels, 0, len(data), 0, 0, 0, 0)
    return b"BM" + struct.pack("<III", 54 + len(data), 0, 54) + info + data

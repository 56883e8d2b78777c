"""Small random images, recordings and clips for the chat models."""

import wave

import av
import numpy as np
from PIL import Image

from lit_mia.sample import Media

SUFFIXES = {"image": "png", "audio": "wav", "video": "mkv"}


def write_media(folder, kind, seed, seconds=None):
    """Each seed gives other content and another size."""
    random = np.random.default_rng(seed)
    path = folder / f"{seed}.{SUFFIXES[kind]}"
    if kind == "image":
        Image.fromarray(random.integers(256, size=(24 + 16 * (seed % 3), 40, 3), dtype=np.uint8)).save(path)
    elif kind == "audio":
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, 8000, 0, "NONE", ""))
            file.writeframes(random.integers(-9000, 9000, int(8000 * (seconds or 0.3 + seed % 3 / 5)), np.int16))
    else:
        with av.open(str(path), "w") as file:
            stream = file.add_stream("ffv1", rate=4, width=32, height=16 + 16 * (seed % 2))
            for frame in random.integers(256, size=(8, stream.cctx.height, 32, 3), dtype=np.uint8):
                file.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
            file.mux(stream.encode())
    return Media(kind, path)

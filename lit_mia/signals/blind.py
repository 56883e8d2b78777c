"""What can be told of a sample with no model at all: its text, and plain statistics of its media."""

from typing import Any

import numpy as np
from PIL import Image
lazy import cv2
lazy import librosa
lazy from librosa import feature
lazy from skimage.feature import local_binary_pattern

from lit_mia.data.media import load_audio, load_image, load_video
from lit_mia.sample import Media, Question, Sample
from lit_mia.store import Measurement, Store

CACHE = "blind-features-1"
"""Raise the number when a feature changes, so that stored ones are not reused."""
TEXT_CHARACTERS = 20_000
THUMBNAIL = 192
KEYPOINTS = 32
AUDIO_RATE = 16_000
AUDIO_SECONDS = 30
VIDEO_FRAMES = 4


def text_of(sample: Sample) -> str:
    asked = [part for question in sample.questions for part in (_prompt(question), *question.answers)]
    return " ".join([*asked, *(*page.words for page in sample.ocr)])[:TEXT_CHARACTERS]


def _prompt(question: Question) -> str:
    return f"{question.transcript.history}\n{question.text}" if question.transcript else question.text


def lengths_of(sample: Sample) -> list[float]:
    """Counts of questions, media and OCR words, and the lengths and make-up of the prompts and of the answers."""
    asked = sample.questions
    counts = [len(asked), len(sample.media), sum(len(page.words) for page in sample.ocr)]
    means: list[Any] = [np.mean([len(q.answers) for q in asked]), np.mean([len(q.options) for q in asked])]
    for texts in (list(map(_prompt, asked)), [question.answers[0] for question in asked]):
        joined = "".join(texts)[:TEXT_CHARACTERS]
        means += [np.mean([len(text) for text in texts]), np.mean([len(text.split()) for text in texts])]
        means += [
            sum(map(kind, joined)) / max(len(joined), 1)
            for kind in (str.isdigit, str.isupper, str.isalpha, str.isascii)
        ]
    return [*counts, *map(float, means)]


def media_features(media: Media, store: Store) -> Measurement:
    """`statistics`, a vector whose length is fixed by the kind of media, and SIFT `descriptors`, a row each."""
    key = media.digest
    if (measurement := store.read(CACHE, key)) is None:
        measurement = {"image": _image, "audio": _audio, "video": _video}[media.kind](media)
        store.write(CACHE, key, measurement)
    return measurement


def _image(media: Media) -> Measurement:
    return _picture(load_image(media))


def _video(media: Media) -> Measurement:
    frames = [_picture(Image.fromarray(frame)) for frame in load_video(media, VIDEO_FRAMES)]
    statistics = np.array([frame["statistics"] for frame in frames])
    return {
        "statistics": np.concatenate([statistics.mean(axis=0), statistics.std(axis=0)]),
        "descriptors": np.concatenate([frame["descriptors"] for frame in frames]),
    }


def _picture(image: Image.Image) -> Measurement:
    """Size, colour histograms, local binary patterns and the cosine spectrum, with the strongest SIFT keypoints."""
    size = np.log([image.width, image.height, image.width / image.height])
    small = image.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BOX)
    grey = np.asarray(small.convert("L"))
    colours = np.reshape(small.convert("HSV").histogram(), (3 * 8, -1)).sum(axis=1) / grey.size
    patterns = np.bincount(local_binary_pattern(grey, 8, 1, "uniform").astype(int).ravel(), minlength=10) / grey.size
    spectrum = cv2.dct(grey.astype(np.float32) / 255)
    bands = np.log(np.abs(spectrum).reshape(4, THUMBNAIL // 4, 4, -1).mean(axis=(1, 3)) + 1e-4)
    _, descriptors = cv2.SIFT.create(KEYPOINTS).detectAndCompute(grey, None)
    statistics = [size, np.sqrt(colours), np.sqrt(patterns), spectrum[:4, :4].ravel(), bands.ravel()]
    return {
        "statistics": np.concatenate(statistics, dtype=np.float32),
        "descriptors": _no_descriptors() if descriptors is None else descriptors[:KEYPOINTS].astype(np.uint8),
    }


def _audio(media: Media) -> Measurement:
    """Length, and the mean and spread over time of MFCCs, loudness and the spectrum's shape."""
    window = 512
    wave = load_audio(media, AUDIO_RATE)
    seconds, wave = len(wave) / AUDIO_RATE, wave[: AUDIO_SECONDS * AUDIO_RATE]
    spectrum = np.abs(librosa.stft(np.pad(wave, (0, max(0, window - len(wave)))), n_fft=window))
    mel = feature.melspectrogram(S=spectrum**2, sr=AUDIO_RATE, n_mels=40)
    by_frame = np.vstack(
        [
            feature.mfcc(S=librosa.power_to_db(mel)),
            feature.spectral_centroid(S=spectrum, sr=AUDIO_RATE),
            feature.spectral_bandwidth(S=spectrum, sr=AUDIO_RATE),
            feature.spectral_rolloff(S=spectrum, sr=AUDIO_RATE),
            feature.spectral_flatness(S=spectrum),
            feature.rms(S=spectrum, frame_length=window),
        ]
    )
    statistics = [np.log1p([seconds]), by_frame.mean(axis=1), by_frame.std(axis=1)]
    return {"statistics": np.concatenate(statistics, dtype=np.float32), "descriptors": _no_descriptors()}


def _no_descriptors() -> np.ndarray:
    return np.zeros((0, 128), np.uint8)

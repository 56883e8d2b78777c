import io
import wave

import av
import numpy as np
import pytest

from lit_mia.data.media import load_audio, load_video, media_problems
from lit_mia.sample import Media, Sample
from tests.layouts import video_bytes, wav_bytes, write

CLIPS = [("mp4", "libx264"), ("webm", "libvpx-vp9"), ("matroska", "ffv1"), ("avi", "mpeg4")]


def problems(kind, path):
    return media_problems([Sample("s", (), (Media(kind, path),))])


def encoded(form, codec):
    with (
        av.open(io.BytesIO(wav_bytes(seconds=4, rate=48000))) as source,
        av.open(file := io.BytesIO(), "w", form) as out,
    ):
        stream = out.add_stream(codec, rate=48000)
        for frame in [*source.decode(audio=0), None]:
            out.mux(stream.encode(frame))
    return file.getvalue()


@pytest.mark.parametrize("channels", [1, 2])
def test_audio_keeps_its_length_pitch_and_loudness(tmp_path, channels):
    wave = load_audio(Media("audio", write(tmp_path / "a.wav", wav_bytes(440, 1, channels=channels))), 16000)
    assert (wave.dtype, wave.shape) == (np.float32, (16000,))
    assert np.abs(np.fft.rfft(wave)).argmax() == 440
    assert wave.max() == pytest.approx(0.5, abs=0.02)


def test_jitter_silences_one_span(tmp_path):
    path = write(tmp_path / "a.wav", wav_bytes(seconds=1))
    plain, jittered = (load_audio(Media("audio", path, jitter=seed), 8000) for seed in (None, 3))
    changed = np.flatnonzero(plain != jittered)
    assert 790 < changed[-1] - changed[0] < 800 and not jittered[changed].any()


@pytest.mark.parametrize(("form", "codec"), CLIPS)
def test_frames_are_evenly_spaced(tmp_path, form, codec):
    path = write(tmp_path / "clip", video_bytes(frames=31, form=form, codec=codec))
    frames = load_video(Media("video", path), 4)
    assert (frames.dtype, frames.shape) == (np.uint8, (4, 48, 64, 3))
    assert frames[:, 24, 32, 0].tolist() == pytest.approx([0, 50, 100, 150], abs=4)
    assert not problems("video", path)


def test_short_turned_and_jittered_clips(tmp_path):
    path = write(tmp_path / "clip.mp4", video_bytes(frames=3, rotation=90))
    plain, first, again = (load_video(Media("video", path, jitter=seed), 5) for seed in (None, 1, 1))
    assert plain.shape == (5, 64, 48, 3)
    assert (first == again).all() and (first != plain).any()


@pytest.mark.parametrize(
    ("kind", "form", "codec"),
    [
        *(("video", *clip) for clip in CLIPS),
        *(("audio", *sound) for sound in [("wav", "pcm_s16le"), ("flac", "flac"), ("mp3", "mp3"), ("mp4", "aac")]),
    ],
)
def test_a_clip_that_is_cut_short_is_reported(tmp_path, kind, form, codec):
    content = video_bytes(frames=50, form=form, codec=codec) if kind == "video" else encoded(form, codec)
    assert not problems(kind, write(tmp_path / "whole", content))
    assert "cut short" in problems(kind, write(tmp_path / "part", content[: len(content) * 3 // 4]))[0]


def test_wrong_kinds_and_long_recordings_are_refused(tmp_path):
    assert "holds no video" in problems("video", write(tmp_path / "a.wav", wav_bytes()))[0]
    assert "limit of 30 minutes" in problems("audio", write(tmp_path / "b.wav", wav_bytes(10, 1801, rate=100)))[0]


def test_a_playlist_is_not_followed(tmp_path):
    write(tmp_path / "other.wav", wav_bytes())
    assert "not audio" in problems("audio", write(tmp_path / "a.wav", "ffconcat version 1.0\nfile other.wav\n"))[0]


def test_a_tag_that_is_not_utf_8_is_no_fault(tmp_path):
    path = tmp_path / "tagged.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(bytes(3200))
    body = path.read_bytes()[8:] + b"LIST\x10\0\0\0INFOINAM\x04\0\0\0\xe9\xff\xe9\0"
    path.write_bytes(b"RIFF" + len(body).to_bytes(4, "little") + body)
    assert len(load_audio(Media("audio", path), 16000)) == 1600

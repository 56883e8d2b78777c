"""Audio and video, decoded with PyAV."""

import random
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
lazy import av

from lit_mia.data.limits import MAX_FRAMES, MAX_PIXELS, MAX_SECONDS
from lit_mia.data.media.images import TOO_LARGE, edited
from lit_mia.errors import InputError
from lit_mia.sample import Media, MediaKind

CONTAINERS = "wav,w64,aiff,caf,flac,mp3,aac,ogg,amr,asf,mov,matroska,avi,flv,mpeg,mpegts,gif,apng"
"""Named, because FFmpeg would follow a playlist to other files and hosts."""
JITTERED_SHARE = 0.1
"""Of a neighbour's sound that is silenced, and of its frames that are dropped."""


def load_audio(media: Media, rate: int) -> np.ndarray:
    """Mono float32 samples at `rate` Hz."""
    resampler = av.AudioResampler("fltp", rate=rate)
    with _open(media.path) as container:
        frames = chain(container.decode(audio=0), [None])  # None flushes the resampler
        wave = np.concatenate([part.to_ndarray().mean(0) for frame in frames for part in resampler.resample(frame)])
    if media.jitter is not None:
        span = round(JITTERED_SHARE * len(wave))
        start = random.Random(media.jitter).randint(0, len(wave) - span)
        wave[start : start + span] = 0
    return wave


def load_video(media: Media, frames: int) -> np.ndarray:
    """`frames` evenly spaced upright frames as uint8 [T, H, W, 3]; a shorter clip repeats some."""
    with _open(media.path) as container:  # WebM and Matroska do not state their number of frames
        available = list(range(sum(packet.size > 0 and not packet.is_discard for packet in container.demux(video=0))))
    if media.jitter is not None:
        kept = len(available) - round(JITTERED_SHARE * len(available))
        available = sorted(random.Random(media.jitter).sample(available, kept))
    wanted = [available[round(place)] for place in np.linspace(0, len(available) - 1, frames)]
    pictures = {}
    with _open(media.path) as container:
        stream = container.streams.video[0]
        size = {"width": stream.cctx.width, "height": stream.cctx.height}
        for index, frame in enumerate(container.decode(stream)):
            if index in wanted:
                pictures[index] = np.asarray(edited(frame.to_image(**size).rotate(frame.rotation, expand=True), media))
            if index == wanted[-1]:
                break
    if missing := set(wanted) - set(pictures):
        raise InputError(f"{media.path}: frame {min(missing)} cannot be decoded; encode the clip again")
    return np.stack([pictures[index] for index in wanted])


def clip_problem(path: Path, kind: MediaKind) -> str | None:
    """Why a recording or clip cannot be used, if it cannot. Reads every packet, but decodes one frame."""
    try:
        with _open(path) as container:
            streams = getattr(container.streams, kind)
            if not streams:
                return f"holds no {kind}"
            if kind == "video" and streams[0].cctx.width * streams[0].cctx.height > MAX_PIXELS:
                return TOO_LARGE
            if container.format.name == "wav" and _wav_is_short(path):
                return "is cut short of the size in its header; copy it again"
            return _packet_problem(container, streams[0])
    except (av.FFmpegError, OSError) as error:
        return f"is broken, cut short or not {kind} ({error.strerror}); save it again as WAV, FLAC, MP3, MP4 or WebM"


def _packet_problem(container: Any, stream: Any) -> str | None:
    too_long = f"is over the limit of {MAX_SECONDS // 60} minutes or {MAX_FRAMES:,} frames; cut it"
    stated = (container.duration or 0) / av.time_base
    if stated > MAX_SECONDS:
        return too_long
    start = (container.start_time or 0) / av.time_base
    found, frames, decoded = 0.0, 0, False
    for packet in container.demux():  # the stated length is that of the longest stream
        if packet.pts is not None:
            found = max(found, float((packet.pts + (packet.duration or 0)) * packet.time_base) - start)
        if packet.stream.index == stream.index:
            decoded = decoded or bool(packet.decode())
            frames += stream.type == "video"
        if found > MAX_SECONDS or frames > MAX_FRAMES:
            return too_long
    if not decoded:
        return f"holds no {stream.type} that can be decoded; save it again"
    if found < 0.9 * stated - 0.25:  # stated lengths are rough
        return f"is cut short at {found:.1f} of {stated:.1f} seconds; copy it again"
    return None


def _wav_is_short(path: Path) -> bool:
    """FFmpeg takes a WAV's length from the file's size. A streamed WAV states a placeholder of 2 GiB or more."""
    with path.open("rb") as file:
        stated = int.from_bytes(file.read(8)[4:], "little")
    return path.stat().st_size < stated < 0x7F00_0000


def _open(path: Path) -> Any:
    options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
    return av.open(str(path.absolute()), container_options=options)

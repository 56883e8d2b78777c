"""Small made-up files in each dataset's real layout. Each writer returns the path that its DataModule takes.

`count` is the number of documents or items; for DocVQA and PFL-DocVQA, in each split.
"""

import io
import json
import random
import wave

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, ImageDraw

WIDTH, HEIGHT = 200, 100
BOXES = [[0.1, 0.2, 0.3, 0.4], [0.5, 0.2, 0.8, 0.4]]
"""Of the two words on every DocVQA and PFL page."""


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_json(path, content):
    return write(path, json.dumps(content, ensure_ascii=False))


def write_jsonl(path, rows):
    return write(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def write_parquet(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


def write_npy(path, rows, header=True):
    path.parent.mkdir(parents=True, exist_ok=True)
    first = [{"creation_time": 1.0, "version": 1.0, "dataset_type": path.stem, "has_answer": True}] if header else []
    np.save(path, np.array([*first, *rows], dtype=object))
    return path


def page_bytes(text, form="PNG"):
    page, file = Image.new("RGB", (WIDTH, HEIGHT), "white"), io.BytesIO()
    ImageDraw.Draw(page).text((20, 20), text, "black")
    page.save(file, form)
    return file.getvalue()


def wav_bytes(pitch=440, seconds=0.5, rate=8000, channels=1):
    tone = 0.5 * np.sin(2 * np.pi * pitch * np.arange(int(seconds * rate)) / rate)
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((channels, 2, rate, 0, "NONE", ""))
        writer.writeframes((32767 * tone).astype("<i2").repeat(channels).tobytes())
    return file.getvalue()


def video_bytes(seed=0, frames=8, form="mp4", codec="libx264", rotation=0):
    """A 64 by 48 clip at 10 frames a second, whose frame number n has the red level 5 n."""
    import av

    with av.open(file := io.BytesIO(), "w", format=form) as container:
        stream = container.add_stream(codec, rate=10, width=64, height=48)
        if rotation:
            stream.set_display_rotation(rotation)
        for index in range(frames):
            picture = Image.new("RGB", (64, 48), (5 * index, 37 * seed % 256, 91 * seed % 251))
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    return file.getvalue()


def write_sroie(folder, count=8):
    for index in range(count):
        fields = {"company": f"SHOP {index % 3} SDN BHD", "date": f"{index % 28 + 1:02}/05/2018"}
        fields |= {"address": f"NO {index}, JALAN SATU", "total": f"{index + 9}.00"}
        tops = range(10, 90, 20)
        lines = (
            f"20,{y},180,{y},180,{y + 10},20,{y + 10},{text}\n" for y, text in zip(tops, fields.values(), strict=True)
        )
        write(folder / f"img/{index:03}.jpg", page_bytes("\n".join(fields.values()), "JPEG"))
        write(folder / f"box/{index:03}.csv", "".join(lines))
        write_json(folder / f"key/{index:03}.json", fields)
    return folder


def words_of(stem):
    return ["Total", f"{random.Random(stem).randrange(1000)}.00"]


def _questions(stem):
    label, total = words_of(stem)
    return [("What is the total?", [total, f"${total}"]), ("What is the first word?", [label])]


def _stems(split, count):
    return [f"{split[:2]}xy{index // 2:04}_{index % 2 + 1}" for index in range(count)]


def _pixels(scale=1):
    return (np.array(BOXES) * [WIDTH, HEIGHT, WIDTH, HEIGHT] * scale).round().astype(int).tolist()


def _line_ocr(stem, box_key):
    corners = [[x0, y0, x1, y0, x1, y1, x0, y1] for x0, y0, x1, y1 in _pixels()]
    words = [{box_key: box, "text": word} for word, box in zip(words_of(stem), corners, strict=True)]
    line = {box_key: corners[0], "text": " ".join(words_of(stem)), "words": words}
    return {"page": 1, "width": WIDTH, "height": HEIGHT, "unit": "pixel", "lines": [line]}


def _challenge_rows(split, count):
    for number, stem in enumerate(_stems(split, count)):
        document, page = stem.split("_")
        for offset, (question, answers) in enumerate(_questions(stem)):
            row = {"questionId": 2 * number + offset, "question": question, "image": f"documents/{stem}.png"}
            row |= {"docId": number, "ucsf_document_id": document, "ucsf_document_page_no": page, "data_split": split}
            yield stem, row if split == "test" else {**row, "answers": answers}


def _imdb_rows(stem, **fields):
    ocr = {"ocr_tokens": words_of(stem), "ocr_normalized_boxes": np.array(BOXES, np.float32)}
    return [
        {
            "question": question,
            "answers": answers * 5,
            "image_name": stem,
            "image_width": np.int64(WIDTH),
            **ocr,
            **fields,
        }
        for question, answers in _questions(stem)
    ]


def _write_pages(folder, stems, suffix="png"):
    for stem in stems:
        write(folder / f"{stem}.{suffix}", page_bytes(stem, "JPEG" if suffix == "jpg" else "PNG"))


def _challenge(folder, split, count, flat):
    name = f"{split}_v1.0_withQT.json" if flat and split != "test" else f"{split}_v1.0.json"
    rows = [row for _, row in _challenge_rows(split, count)]
    write_json(folder / ("spdocvqa_qas" if flat else split) / name, {"dataset_name": "docvqa", "data": rows})
    _write_pages(folder / ("spdocvqa_images" if flat else f"{split}/documents"), _stems(split, count))
    for stem in _stems(split, count):
        result = {"status": "Succeeded", "recognitionResults": [_line_ocr(stem, "boundingBox")]}
        write_json(folder / ("spdocvqa_ocr" if flat else f"{split}/ocr_results") / f"{stem}.json", result)


def _due(folder, split, count):
    documents, contents = [], []
    for stem in _stems(split, count):
        asked = [(question, ["0"] if split == "test" else answers) for question, answers in _questions(stem)]
        notes = [{"key": key, "values": [{"value": values[0], "value_variants": values}]} for key, values in asked]
        pages = {"pages": {"positions": [[0, 0, 2 * WIDTH, 2 * HEIGHT]]}}
        layers = {"tesseract": ([], []), "microsoft_cv": (words_of(stem), _pixels(2))}
        tools = [
            {"tool_name": tool, "tokens_layer": {"tokens": tokens, "positions": positions, "structures": pages}}
            for tool, (tokens, positions) in layers.items()
        ]
        documents.append({"name": stem, "language": "en", "annotations": notes})
        contents.append({"name": stem, "contents": tools})
    part = folder / {"val": "dev"}.get(split, split)
    write_jsonl(part / "document.jsonl", documents)
    write_jsonl(part / "documents_content.jsonl", contents)
    _write_pages(folder / "images", _stems(split, count))


def _mirror(folder, split, count, layout):
    rows = []
    for stem, row in _challenge_rows(split, count):
        shared = {"image": {"bytes": page_bytes(stem), "path": None}, "answers": row.get("answers", [])}
        origin = {key: row[key] for key in ("ucsf_document_id", "ucsf_document_page_no")}
        own = {
            "lmms": {**row, "questionId": str(row["questionId"])},
            "pixparse": {
                "question": row["question"],
                "ocr_results": _line_ocr(stem, "bounding_box"),
                "other_metadata": origin,
            },
            "nielsr": {
                "query": {"de": "?", "en": row["question"]},
                "words": words_of(stem),
                "bounding_boxes": _pixels(),
            },
        }
        rows.append(own[layout] | shared)
    name = {"val": "test" if layout == "nielsr" else "validation"}.get(split, split) + "-00000-of-00001.parquet"
    if layout == "lmms":
        write_parquet(folder / "InfographicVQA" / name, [{"other": 1}])
        card = "- config_name: {0}\n  data_files:\n  - split: validation\n    path: {0}/validation-*\n"
        write(folder / "README.md", f"---\nconfigs:\n{card.format('DocVQA')}{card.format('InfographicVQA')}---\n")
    if (layout, split) != ("nielsr", "test"):
        write_parquet(folder / ("DocVQA" if layout == "lmms" else "data") / name, rows)


def write_docvqa(folder, count=8, layout="challenge"):
    """Layouts: challenge, challenge2020, imdb, due, and the mirrors lmms, pixparse and nielsr."""
    for split in ("train", "val", "test"):
        if layout.startswith("challenge"):
            _challenge(folder, split, count, flat=layout == "challenge")
        elif layout == "due":
            _due(folder, split, count)
        elif layout == "imdb":
            blank = {"answers": None} if split == "test" else {}
            rows = [row for stem in _stems(split, count) for row in _imdb_rows(stem, **blank)]
            write_npy(folder / f"imdb/imdb_{split}.npy", rows)
            _write_pages(folder / "images", _stems(split, count))
        else:
            _mirror(folder, split, count, layout)
    return folder


def _invoices(folder, part, count, providers):
    """Rows of two-page documents, and each document's provider."""
    names = {
        f"{part.encode().hex()[-12:]:0>12}{index:012x}": providers[index % len(providers)] for index in range(count)
    }
    stems = [f"{name}_{page}" for name in names for page in (0, 1)]
    _write_pages(folder / "images", stems, "jpg")
    rows = [row | {"answers": row["answers"][0]} for stem in stems for row in _imdb_rows(stem, set_name=part)]
    return rows, names


def _pfl_parts(folder, count):
    seen, unseen = ([f"{side} {index}" for index in range(max(2, count // 2))] for side in ("seen", "unseen"))
    sizes = {"client_0": (count, seen), "client_1": (2, ["other"]), "val": (count, seen)}
    sizes |= {"red_test_positive": (count, seen), "red_test_negative": (count, unseen)}
    return {part: _invoices(folder, part, *size) for part, size in sizes.items()}


def write_pfl(folder, count=8, red=True):
    """Client 0 has the providers of Red's positives; client 1 has two documents of another provider."""
    parts = _pfl_parts(folder, count)
    points = {"client_0": {}, "client_1": {}}
    for client, by_provider in points.items():
        rows, providers = parts[client]
        write_npy(folder / (f"blue/blue_train_{client}.npy" if red else f"imdb_train_{client}.npy"), rows)
        for index, row in enumerate(rows, 1):
            by_provider.setdefault(providers[row["image_name"][:24]], []).append(index)
    write_json(folder / "data_points.json", points)
    write_npy(folder / ("blue/blue_valid.npy" if red else "imdb_val.npy"), parts["val"][0])
    if red:
        positive, negative = parts["red_test_positive"], parts["red_test_negative"]
        write_npy(folder / "red/red_test.npy", positive[0] + negative[0])
        write_json(folder / "doc2provider.json", positive[1] | negative[1])
    return folder


def write_docmia(folder, count=8, name="docvqa"):
    """Writes `folder/name`, for docvqa, docvqav0 or pfl. The pilot of seed 0 has the later half of each side."""
    folder = folder / name
    if name == "pfl":
        parts = _pfl_parts(folder, count)
        (inside, providers), (outside, red_providers) = parts["client_0"], parts["red_test_negative"]
        documents = {}
        for document, provider in (providers | parts["client_1"][1]).items():
            documents.setdefault(provider, []).append(document)
        write_npy(folder / "train/blue_train.npy", inside + parts["client_1"][0])
        write_json(folder / "train/provider2docs.json", documents)
        write_json(folder / "test/red_doc2provider.json", {key: {"provider": p} for key, p in red_providers.items()})
    else:
        train, test = _stems("train", count + 2), _stems("test", count)
        inside, outside = ([row for stem in stems for row in _imdb_rows(stem)] for stems in (train[:count], test))
        write_npy(folder / "train/vqa.npy", [row for stem in train for row in _imdb_rows(stem)], name == "docvqav0")
        _write_pages(folder / "images", train + test)

    def index(rows, members):
        entries = {}
        for place, row in enumerate(rows):
            key = row["image_name"][:24] if name == "pfl" else row["image_name"]
            entry = entries.setdefault(key, {"label": int(place < members), "indices": [], "rephrased": {}})
            entry["indices"].append(place)
            entry["rephrased"][str(place)] = f"Tell me: {row['question']}"
        return entries

    full = index(inside + outside, len(inside))
    write_npy(folder / f"{name}_mia.npy", inside + outside, header=False)
    write_json(folder / f"{name}_mia.json", full)
    pilot = {key: entry for place, (key, entry) in enumerate(full.items()) if place % count >= count // 2}
    if name != "pfl":
        rows = [row for row in inside + outside if row["image_name"] in pilot]
        pilot = index(rows, len(rows) // 2)
        write_npy(folder / f"pilot/seed0/{name}_mia.npy", rows, header=False)
    write_json(folder / f"pilot/seed0/{name}_mia.json", pilot)
    return folder


def _media_bytes(kind, index):
    if kind == "image":
        return page_bytes(f"item {index}")
    return wav_bytes(200 + 20 * index) if kind == "audio" else video_bytes(index)


def write_mera(folder, count=8, kind="image", form="parquet", private=False):
    """`kind` is image, audio, video or text. `form` is parquet as on the hub, or json as contributors send it."""
    template = (
        "" if kind == "text" else f"Посмотрите: <{kind}>\n"
    ) + "{question}\nA. {option_a}\nB. {option_b}\nОтвет:"
    for split, indices in {"shots": range(count, count + 2), "test": range(count)}.items():
        rows = []
        for index in indices:
            inputs = {"question": f"Какое число идёт после {index}?", "option_a": str(index + 1), "option_b": "ноль"}
            if kind != "text":
                name = f"samples/{kind}{index}." + {"image": "png", "audio": "wav", "video": "mp4"}[kind]
                inputs[kind] = {"bytes": _media_bytes(kind, index), "path": name}
                if form == "json":
                    write(folder / name, inputs[kind]["bytes"])
                    inputs[kind] = name
            outputs = "" if private and split == "test" else "A"
            rows.append({"instruction": template, "inputs": inputs, "outputs": outputs, "meta": {"id": index}})
        if kind == "text":
            write_jsonl(folder / f"{'train' if split == 'shots' else split}.jsonl", rows)
        elif form == "json":
            write_json(folder / f"{split}.json", {"access": "private" if private else "public", "data": rows})
        else:
            write_parquet(folder / f"data/{split}-00000-of-00001.parquet", rows)
    return folder


def write_table(folder, count=8, like="scienceqa", split="test"):
    """A folder that `datasets` loads, with the columns of scienceqa, mmstar, coco or wikimia."""
    rows = []
    for index in range(count):
        image = {"bytes": page_bytes(f"item {index}"), "path": None}
        question = f"Which number follows {index}?"
        forms = {
            "scienceqa": {
                "image": image,
                "question": question,
                "choices": ["0", str(index + 1)],
                "answer": 1,
                "hint": "",
            },
            "mmstar": {
                "index": index,
                "question": f"{question}\nOptions: A: 0, B: {index + 1}",
                "image": image,
                "answer": "B",
            },
            "coco": {
                "question_id": f"{index}.jpg",
                "id": index,
                "image": image,
                "question": "Describe the image.",
                "answer": [f"The number {index}.", "A page."],
            },
            "wikimia": {"input": f"Event number {index} took place in the year {2000 + index}.", "label": index % 2},
        }
        rows.append(forms[like])
    write_parquet(folder / f"data/{split}-00000-of-00001.parquet", rows)
    return folder

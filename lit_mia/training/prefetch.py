"""Preprocessing a batch's media in the loader, so that a training step finds them ready."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from lit_mia.data.batches import Batch
from lit_mia.models.local import LocalModel
from lit_mia.sample import Query, Sample

MOST_MEDIA = 128
"""A private batch may hold thousands of pages. Beyond this many, they are preprocessed as they are needed."""


class Prefetch:
    """A `collate_fn`. It holds a copy of the model without weights, so that it can be sent to a worker."""

    def __init__(self, model: LocalModel) -> None:
        model.open_feature_cache()
        self.model = replace(model)
        self.model.feature_cache = model.feature_cache

    def __call__(self, items: Sequence[Sample | Sequence[Sample]]) -> Batch:
        samples = [sample for item in items for sample in ([item] if isinstance(item, Sample) else item)]
        return Batch(items, self._media(*sample.queries for sample in samples))

    def of_queries(self, queries: Sequence[Query]) -> Batch:
        return Batch(queries, self._media(queries))

    def _media(self, queries: Iterable[Query]) -> dict[Hashable, Any]:
        media: dict[Hashable, Any] = {}
        for query in queries:
            key = self.model.media_key(query)
            if key not in media and len(media) < MOST_MEDIA and self.model.wants_preprocessing(query):
                media[key] = self.model.preprocess(query)
        return media

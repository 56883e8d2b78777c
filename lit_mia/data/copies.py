"""Samples that are the same document, whatever their ids, letter case and spacing."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from lit_mia.data.splits import BOILERPLATE, content_of
from lit_mia.hashing import digest
from lit_mia.metrics.text import normalise
from lit_mia.sample import Sample

FEWEST_WORDS = 10
"""A page with this many words is known by its OCR too, so that a copy in another file format is found."""


def trained_copies(training: Sequence[Sample], non_members: Sequence[Sample]) -> frozenset[str]:
    """The ids of non-members that share a page with a training sample, or all of whose questions were trained on."""
    if not non_members:
        return frozenset()
    own_pages = _own_pages([*training, *non_members])
    pages = set().union(*own_pages[: len(training)])
    questions = set().union(*map(_questions, training))
    return frozenset(
        sample.id
        for sample, own in zip(non_members, own_pages[len(training) :], strict=True)
        if own & pages or _questions(sample) <= questions
    )


def copy_groups(samples: Sequence[Sample]) -> list[int]:
    """For each sample, a number that it shares with its copies and with the samples that it shares a page with."""
    first_with: dict[object, int] = {}
    links = [
        (row, first_with.setdefault(key, row))
        for row, (sample, pages) in enumerate(zip(samples, _own_pages(samples), strict=True))
        for key in (_questions(sample), *pages)
    ]
    graph = coo_array((np.ones(len(links)), tuple(np.reshape(links, (-1, 2)).T)), shape=(len(samples), len(samples)))
    return connected_components(graph, directed=False)[1].tolist()


def _questions(sample: Sample) -> frozenset[str]:
    media = sorted(map(content_of, sample.media))
    return frozenset(
        digest(
            list(map(normalise, (query.transcript.history if query.transcript else "", query.prompt, query.answer))),
            media,
        )
        for query in sample.queries
    )


def _own_pages(samples: Sequence[Sample]) -> list[set[str]]:
    """Each sample's pages, without those that many samples share."""
    pages = [
        {
            *map(content_of, sample.media),
            *(digest(page.words) for page in sample.ocr if len(page.words) >= FEWEST_WORDS),
        }
        for sample in samples
    ]
    uses = Counter(*own for own in pages)
    return [{page for page in own if uses[page] <= BOILERPLATE} for own in pages]

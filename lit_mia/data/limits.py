"""The largest inputs that are read. Each is well above real use, and is checked before the costly work."""

MAX_PIXELS = 80_000_000
"""Of one page or video frame. A3 scanned at 600 dpi has 70 million."""
MAX_PAGES = 500
"""Of one PDF or TIFF."""
MAX_FILE_BYTES = 2 * 2**30
"""Of one media file, or one JSON file."""
MAX_SECONDS = 30 * 60
"""Of one recording or clip."""
MAX_FRAMES = 120_000
"""Of one clip."""
MAX_LINE = 8 * 2**20
"""Characters in one line of JSON Lines or CSV."""

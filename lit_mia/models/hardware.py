"""What the device in hand does quickly."""

import torch


def has_fast_bfloat16(device: torch.device | None = None) -> bool:
    """By default, of the device that a run takes."""
    kind = device.type if device else "cuda" if torch.cuda.is_available() else "cpu"
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return kind == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))

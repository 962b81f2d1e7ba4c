"""Model files, written by the gguf package."""

import gguf
import numpy as np

Type = gguf.GGMLQuantizationType

# Where the fp16 scales are in the blocks of formats that the package decodes but can't quantize.
SCALES_AT = {"Q2_K": [80, 82], "Q3_K": [108], "Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208]}


def random_blocks(rng, shape, name):
    """Random codes, scaled so that a product is about as large as its input."""
    weights, size = gguf.GGML_QUANT_SIZES[Type[name]]
    blocks = rng.integers(0, 256, (np.prod(shape) // weights, size), np.uint8)
    if name == "NVFP4":
        blocks[:, :4] = rng.integers(8, 24, (len(blocks), 4))
        return blocks.reshape(*shape[:-1], -1)

    def set_scale(scale):
        if name == "IQ1_M":
            nibbles = np.float16(scale).view(np.uint16) >> np.arange(0, 16, 4) & 15
            blocks[:, 49::2] = blocks[:, 49::2] & 15 | nibbles << 4
            return
        for at, factor in zip(
            SCALES_AT.get(name, [0]), (1, 1.5 if name == "Q2_K" else 8), strict=False
        ):
            blocks[:, at : at + 2] = np.array([scale * factor], np.float16).view(np.uint8)

    set_scale(1)
    set_scale(1 / (gguf.dequantize(blocks[:64], Type[name]).std() * shape[-1] ** 0.5))
    return blocks.reshape(*shape[:-1], -1)


def pack(rng, values, name):
    """The values in this format, or random blocks of their shape where the package can't."""
    try:
        return gguf.quantize(values.astype(np.float32), Type[name])
    except NotImplementedError:
        return random_blocks(rng, values.shape, name)


def write_gguf(path, architecture, keys, tensors, alignment=None, **options):
    """`tensors` maps a name to its packed array and type. "{}" in a key is the architecture."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    for key, value in keys.items():
        kind = (
            gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        )
        writer.add_key_value(key.format(architecture), value, kind)
    for name, (packed, type_name) in tensors.items():
        writer.add_tensor(name, packed, raw_dtype=Type[type_name])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path

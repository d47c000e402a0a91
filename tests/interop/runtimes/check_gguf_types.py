"""Each preset that llama-quantize lists gives every tensor the type of its `--dry-run`.

The models are skeletons: GGUF files with the names and row lengths of real ones, and few rows.
"""

import re
from dataclasses import dataclass

import gguf
import llama_cpp
import numpy as np
from bench import Table

ROWS = 16  # Smaller tensors would be kept.


@dataclass
class Skeleton:
    title: str
    layers: int = 16
    width: int = 256
    key_heads: int = 8  # Of eight query heads.
    tied: bool = False
    experts: int = 0
    shared_experts: bool = False
    fused: bool = False

    def shapes(self):
        attention = ["qkv"] if self.fused else ["q", "k", "v"]
        matrices = [f"attn_{part}" for part in (*attention, "output")]
        feed_forward = ["ffn_gate", "ffn_up", "ffn_down"]
        stacks = [f"{name}_exps" for name in feed_forward] if self.experts else []
        if self.shared_experts:
            matrices += [f"{name}_shexp" for name in feed_forward]
        matrices += ["ffn_gate_inp"] if self.experts else feed_forward

        matrix = ROWS, self.width
        shapes = {"token_embd": matrix, "output_norm": (self.width,)}
        shapes |= {} if self.tied else {"output": matrix}
        for layer in range(self.layers):
            shapes |= {f"blk.{layer}.{name}": matrix for name in matrices}
            shapes |= {f"blk.{layer}.{name}": (self.experts, *matrix) for name in stacks}
        return {f"{name}.weight": shape for name, shape in shapes.items()}

    def save(self, path):
        writer = gguf.GGUFWriter(path, "llama")
        writer.add_block_count(self.layers)
        writer.add_context_length(64)
        writer.add_embedding_length(self.width)
        writer.add_feed_forward_length(self.width)
        writer.add_head_count(8)
        writer.add_head_count_kv(self.key_heads)
        writer.add_layer_norm_rms_eps(1e-5)
        if self.experts:
            writer.add_expert_count(self.experts)
            writer.add_expert_used_count(2)
        random = np.random.default_rng(0)
        for name, shape in self.shapes().items():
            writer.add_tensor(name, np.float32(random.normal(0, 0.02, shape)))
        return finish(writer, path)

    def save_imatrix(self, path):
        writer = gguf.GGUFWriter(path, "imatrix")
        writer.add_type("imatrix")
        writer.add_array("imatrix.datasets", ["none"])
        writer.add_uint32("imatrix.chunk_count", 1)
        writer.add_uint32("imatrix.chunk_size", 64)
        for name, shape in self.shapes().items():
            if name.startswith("blk."):
                count = shape[0] if len(shape) == 3 else 1
                writer.add_tensor(f"{name}.in_sum2", np.ones((count, self.width), np.float32))
                writer.add_tensor(f"{name}.counts", np.ones((count, 1), np.float32))
        return finish(writer, path)


SKELETONS = [
    Skeleton("Dense"),
    Skeleton("4 queries a key, 17 layers", layers=17, key_heads=2),
    Skeleton("Tied, with fused attention", tied=True, fused=True),
    Skeleton("Tied, rows of 384", tied=True, width=384, layers=8),
    Skeleton("80 layers, 4 queries a key", layers=80, key_heads=2),
    Skeleton("8 experts", experts=8),
    Skeleton("4 experts and shared ones", experts=4, shared_experts=True),
]


def finish(writer, path):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def listed_presets():
    """Their labels by name, from the help, which ends with a failure."""
    try:
        text = llama_cpp.program("llama-quantize", "--help").stdout
    except RuntimeError as error:
        text = str(error)
    return {name: label for label, name in re.findall(r"(\d+)  or  (\w+) +:", text)}


def their_types(model, preset, options):
    done = llama_cpp.program("llama-quantize", "--dry-run", *options, model, preset)
    lines = re.findall(r"\] (\S+) +- \[.*?type = +(\w+)(?:.*\((\w+)\))?", done.stdout + done.stderr)
    return {name: (new or old).lower() for name, old, new in lines}


def difference(bench, model, preset, label, options):
    ours = gguf.GGUFReader(bench.export(model, "ours.gguf", "--recipe", preset, *options))
    types = {tensor.name: tensor.tensor_type.name.lower() for tensor in ours.tensors}
    theirs = their_types(model, preset, options)
    if wrong := [name for name in types if types[name] != theirs.get(name)]:
        return f"{preset}: {wrong[0]} is {types[wrong[0]]}, not {theirs.get(wrong[0])}"
    # A file that is as it was has no label, and one without experts no MXFP4.
    if preset == "F32" or (preset == "MXFP4_MOE" and "mxfp4" not in types.values()):
        return ""
    written = ours.fields["general.file_type"].contents()
    return "" if written == int(label) else f"{preset}: the label is {written}, not {label}"


def run(bench):
    presets = listed_presets()
    assert {"Q1_0", "F32"} <= presets.keys(), f"llama-quantize lists only {presets}"
    presets = {name: label for name, label in presets.items() if bench.wants(name)}
    columns = ["Model", "Importance", "Presets with the same types and label", "Differences"]
    table = Table("Our presets against llama-quantize --dry-run", columns)
    for skeleton in SKELETONS[: 1 if bench.quick else None]:
        model = skeleton.save(bench.scratch / "model.gguf")
        imatrix = skeleton.save_imatrix(bench.scratch / "imatrix.gguf")
        for options in (["--imatrix", imatrix], []):
            found = [difference(bench, model, *preset, options) for preset in presets.items()]
            same = f"{found.count('')} of {len(found)}"
            cells = skeleton.title, "yes" if options else "no", same, "; ".join(filter(None, found))
            table.add(*cells, passed=not any(found))
    yield table

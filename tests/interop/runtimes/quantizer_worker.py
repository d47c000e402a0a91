"""Quantizes a model's linear layers to symmetric 4-bit integers with a peer, and prints JSON.

It has the KL divergence, and the seconds from the start of the process until the peer has ended.
The peer need not write a file for that.
"""

import argparse
import contextlib
import json
import sys
import tempfile
import time
from pathlib import Path

import folder_judge
import psutil
from safetensors import safe_open
from transformers import AutoModelForCausalLM, AutoTokenizer


def autoround(model, tokenizer, tokens, group):
    from auto_round import AutoRound

    data = {"dataset": list(tokens.split(8)), "nsamples": len(tokens), "seqlen": tokens.shape[1]}
    AutoRound(model, tokenizer, bits=4, group_size=group, sym=True, **data).quantize()


def gptq(model, tokenizer, tokens, group):
    from compressed_tensors.quantization import preset_name_to_scheme
    from llmcompressor import oneshot
    from llmcompressor.modifiers.gptq import GPTQModifier
    from torch.utils.data import DataLoader

    scheme = preset_name_to_scheme("W4A16", ["Linear"])
    scheme.weights.group_size = group
    recipe = GPTQModifier(config_groups={"all": scheme}, ignore=["lm_head"])
    samples = [{"input_ids": ids, "attention_mask": ids.new_ones(len(ids))} for ids in tokens]
    oneshot(model, processor=tokenizer, recipe=recipe, dataset=DataLoader(samples, batch_size=8))


PEERS = {"autoround": autoround, "gptq": gptq}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("model", type=Path, help="a Hugging Face folder")
    parser.add_argument("calibration", type=Path, help="a file of `calibrate`, for its tokens")
    parser.add_argument("group", type=int, help="how many weights share a scale")
    parser.add_argument("text", type=Path, help="the text to score")
    arguments = parser.parse_args()

    with safe_open(arguments.calibration, "pt") as file:
        tokens = file.get_tensor("tokens").long()
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype="auto")
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    with (  # The peers print, and leave files where they run.
        contextlib.redirect_stdout(sys.stderr),
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
    ):
        PEERS[arguments.peer](model, tokenizer, tokens, arguments.group)
    seconds = time.time() - psutil.Process().create_time()

    model = folder_judge.with_weights_of(model, arguments.model)
    figures = folder_judge.judge(model, arguments.model, arguments.text, arguments.group)
    print(json.dumps(figures | {"seconds": seconds}))


if __name__ == "__main__":
    main()

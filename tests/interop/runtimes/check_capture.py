"""The capture script on each kind of model, against PyTorch's hooks, and on what it must refuse."""

import json
import shutil
from unittest import mock

import numpy as np
import sentencepiece
import torch
import transformers
from bench import T5, Table
from capture_script import capture, refusal
from output_error import TOLERANCE, output_error, quantize
from safetensors.numpy import load_file

PAIRS = {
    "translate English to German: The house is small.": "Das Haus ist klein.",
    "translate English to German: We read a book every day.": "Wir lesen jeden Tag ein Buch.",
}


def write_lines(bench, name, lines):
    (bench.scratch / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return bench.scratch / name


def capture_all(bench, model, text, *options, kinds=("imatrix", "activations", "keys-values")):
    files = {kind: bench.scratch / f"{kind}.safetensors" for kind in kinds}
    capture(model, text, *options, *(word for k in kinds for word in (f"--{k}", files[k])))
    return files


@torch.no_grad()
def hooked(model, batches):
    """The inputs and the outputs of each linear layer, with a row for each token."""
    seen = {}
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_hook(
                lambda _, inputs, output, name=name: seen.setdefault(f"{name}.weight", []).append(
                    [part.reshape(-1, part.shape[-1]).numpy().copy() for part in (*inputs, output)]
                )
            )
    for batch in batches:
        model(**batch)
    return {
        name: [np.concatenate(side) for side in zip(*calls, strict=True)]
        for name, calls in seen.items()
    }


def add_row(table, model, figure, pairs, count):
    """`pairs` has what we give and what it should be, as numbers or arrays."""
    worst = np.max([np.linalg.norm(ours - true) / np.linalg.norm(true) for ours, true in pairs])
    passed = worst <= TOLERANCE and len(pairs) == count
    table.add(model, figure, len(pairs), f"{worst:.1e}", passed=passed)


def add_inputs(table, model, files, layers):
    stored = load_file(files["activations"])
    samples = {name: rows for names, rows in stored.items() for name in names.split(",")}
    pairs = [(rows, layers[name][0]) for name, rows in samples.items()]
    add_row(table, model, "Captured inputs", pairs, len(layers))


def check_t5(bench, table):
    folder = bench.model(T5)
    answers = write_lines(bench, "answers.txt", PAIRS.values())
    files = capture_all(bench, folder, write_lines(bench, "text.txt", PAIRS), "--answers", answers)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    layers = hooked(
        transformers.AutoModelForSeq2SeqLM.from_pretrained(folder),
        [tokenizer(text, text_target=to, return_tensors="pt") for text, to in PAIRS.items()],
    )
    add_inputs(table, "T5", files, layers)

    layers["shared.weight"] = layers.pop("lm_head.weight")
    weights = load_file(folder / "model.safetensors")
    calibration = ["--imatrix", files["imatrix"], "--activations", files["activations"]]
    report, decoded = quantize(bench, folder, "--scheme", "int4", *calibration)
    outputs, weighted = [], []
    for tensor in report["tensors"]:
        if (name := tensor["name"]) in layers:
            inputs = layers[name][0]
            error = output_error(inputs, weights[name], decoded[name])
            outputs.append((tensor["output_error"], error))
            sizes = np.linalg.norm(inputs, axis=0)
            noise = np.linalg.norm(sizes.astype(np.float64) * (weights[name] - decoded[name]))
            signal = np.linalg.norm(sizes.astype(np.float64) * weights[name])
            weighted.append((tensor["weighted_error"], noise / signal))
    add_row(table, "T5", "Output error", outputs, len(layers))
    add_row(table, "T5", "Weighted error", weighted, len(layers))

    report = bench.cli("kv-cache", folder, "--keys-values", files["keys-values"])
    errors = []
    for layer in report["layers"]:
        for kind in ("keys", "values"):
            name = f"decoder.block.{layer['layer']}.layer.0.SelfAttention.{kind[0]}.weight"
            held = torch.from_numpy(layers[name][1])
            scale = held.abs().max() / 448
            lost = held - (held / scale).to(torch.float8_e4m3fn).float() * scale
            errors.append((layer[kind]["mse"], lost.double().square().mean().item()))
    add_row(table, "T5", "Error of the decoder's cache in FP8", errors, 12)


def random_model(bench, kind, auto_class, **settings):
    """It has T5's tokenizer, and two layers to a stack."""
    config = transformers.AutoConfig.for_model(kind, **settings)
    wanted = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    wanted |= {"decoder_layers": 2, "decoder_attention_heads": 4, "vocab_size": 32128} | settings
    config.update({key: value for key, value in wanted.items() if hasattr(config, key)})
    torch.manual_seed(1)
    model = auto_class.from_config(config).eval()
    model.save_pretrained(bench.scratch / kind)
    transformers.AutoTokenizer.from_pretrained(bench.model(T5)).save_pretrained(
        bench.scratch / kind
    )
    return bench.scratch / kind, model


def check_random_models(bench, table):
    """Without --answers, so that a decoder writes the text itself."""
    text = write_lines(bench, "text.txt", PAIRS)
    tokenizer = transformers.AutoTokenizer.from_pretrained(bench.model(T5))
    tokens = tokenizer(text.read_text(), return_tensors="pt").input_ids
    for kind in ("bart", "m2m_100"):
        folder, model = random_model(bench, kind, transformers.AutoModelForSeq2SeqLM)
        layers = hooked(model, [{"input_ids": tokens, "labels": tokens}])
        add_inputs(table, f"random {kind}", capture_all(bench, folder, text), layers)
    folder, model = random_model(bench, "t5", transformers.AutoModelForTextEncoding)
    files = capture_all(bench, folder, text, kinds=["activations"])
    add_inputs(table, "random T5 encoder", files, hooked(model, [{"input_ids": tokens}]))


def give_m2m_100_its_tokenizer(bench):
    """One that marks each text with its language, trained on the pairs."""
    folder, pieces = bench.scratch / "m2m_100", bench.scratch / "pieces"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*PAIRS, *PAIRS.values()]),
        model_prefix=pieces,
        model_type="char",
        minloglevel=2,
    )
    lines = pieces.with_suffix(".vocab").read_text(encoding="utf-8").splitlines()
    names = ["<s>", "<pad>", "</s>", "<unk>", *(line.split("\t")[0] for line in lines[3:])]
    vocabulary = bench.scratch / "vocab.json"
    vocabulary.write_text(json.dumps({name: number for number, name in enumerate(names)}))
    for file in folder.glob("tokenizer*"):
        file.unlink()
    tokenizer = transformers.M2M100Tokenizer(str(vocabulary), str(pieces.with_suffix(".model")))
    tokenizer.save_pretrained(folder)
    return folder


def check_languages(bench, table):
    folder = give_m2m_100_its_tokenizer(bench)
    answers = write_lines(bench, "answers.txt", PAIRS.values())
    options = ["--answers", answers, "--source-language", "fr", "--target-language", "de"]
    files = capture_all(bench, folder, write_lines(bench, "text.txt", PAIRS), *options)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, src_lang="fr", tgt_lang="de")
    layers = hooked(
        transformers.AutoModelForSeq2SeqLM.from_pretrained(folder),
        [tokenizer(text, text_target=to, return_tensors="pt") for text, to in PAIRS.items()],
    )
    add_inputs(table, "random m2m_100 with languages", files, layers)


def check_limits(bench):
    """Forty pairs of one size, and between them pairs with a blank side."""
    line = "The house is small."
    folder = bench.scratch / "bart"
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    size = len(tokenizer(line).input_ids)
    text = write_lines(bench, "many.txt", [line, "", line, " ", line] * 20)
    answers = write_lines(bench, "more.txt", [line, "", line, line, ""] * 20)
    imatrix, inputs = bench.scratch / "sums", bench.scratch / "inputs"
    options = ["--answers", answers, "--imatrix", imatrix, "--activations", inputs]
    table = Table("How much of 40 pairs is used", ["Options", "For importance", "As samples"])
    for limits, summed, sampled in (
        (["--context", 5 * size], 40, 10),
        (["--context", 3 * size, "--chunks", 4, "--sample-chunks", 1], 12, 3),
    ):
        printed = capture(folder, text, *options, *limits)
        counts = int(load_file(imatrix)["lm_head.weight.counts"].item())
        rows = len(load_file(inputs)["lm_head.weight"])
        said = [
            f"{use} from {pairs * size} of {40 * size} tokens ({pairs} of 40 pairs" in printed
            for use, pairs in (("importance", summed), ("samples", sampled))
        ]
        passed = all(said) and (counts, rows) == (summed * size, sampled * size)
        table.add(" ".join(map(str, limits)), f"{counts} tokens", f"{rows} tokens", passed=passed)
    return table


def copy_of_bart(bench, name, *left_out):
    ignored = shutil.ignore_patterns(*left_out)
    return shutil.copytree(bench.scratch / "bart", bench.scratch / name, ignore=ignored)


def contents_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def check_refusals(bench):
    """On the random models that are in the scratch folder."""
    home = bench.scratch
    bart, encoder, text, new = home / "bart", home / "t5", home / "text.txt", home / "new"
    image_model = home / "vit"
    answer, blank = write_lines(bench, "one.txt", ["Ja."]), write_lines(bench, "blank.txt", [" "])
    long = write_lines(bench, "long.txt", [*PAIRS] * 100)
    (home / "latin.txt").write_bytes("Café".encode("latin-1"))
    (home / "link").symlink_to(text)
    earlier = shutil.copy(home / "activations.safetensors", bart / "model-inputs.safetensors")
    cached = home / "hub/models--google-t5--t5-small/snapshots/1/config.json"
    cached.parent.mkdir(parents=True)
    cached.write_text("{}")
    bare, damaged = copy_of_bart(bench, "bare", "tokenizer*"), copy_of_bart(bench, "damaged")
    (damaged / "tokenizer.json").write_text("{")
    odd, even = write_lines(bench, "odd.txt", ["a", ""]), write_lines(bench, "even.txt", ["", "a"])
    translate = [home / "m2m_100", text, "--answers", text, "--imatrix", new]
    over = [bart, text, "--force", "--imatrix"]
    to_new = ["--imatrix", new]
    cases = {
        "The text as output": ([*over, text], "is an input"),
        "A link to the text as output": ([*over, home / "link"], "is an input"),
        "The answers as output": ([*over, answer, "--answers", answer], "is an input"),
        "The weights as output": ([*over, bart / "model.safetensors"], "is an input"),
        "The tokenizer as output": ([*over, bart / "tokenizer.json"], "is an input"),
        "A cached model's file as output": ([T5, text, "--force", "--imatrix", cached], "an input"),
        "A folder as output": ([*over, bart], "is a folder"),
        "An output that exists": ([bart, text, "--imatrix", earlier], "--force replaces it"),
        "An output in no folder": ([*over, new / "file"], "there is no folder"),
        "Two outputs in one file": ([*over, new, "--activations", new], "a file of its own"),
        "No output": ([bart, text], "give --imatrix"),
        "No text file": ([bart, home / "absent", *to_new], "there is no file"),
        "A blank text": ([bart, blank, *to_new], "blank.txt has no text"),
        "A text in Latin-1": ([bart, home / "latin.txt", *to_new], "latin.txt is not UTF-8"),
        "No chunks": ([*over, new, "--chunks", 0], "must be 1 or more"),
        "Too long a context": ([bart, long, *to_new, "--context", 2048], "lower --context"),
        "Too few answers": ([*over, new, "--answers", answer], "needs a line for each of the 2"),
        "Only blank pairs": ([bart, odd, *to_new, "--answers", even], "no line has text in both"),
        "No target language": (translate, "needs --target-language"),
        "An unknown language": ([*translate, "--target-language", "xx"], "knows no language xx"),
        "A language for T5": ([*over, new, "--source-language", "en"], "takes no language"),
        "A language of no answers": ([*over, new, "--target-language", "de"], "that of --answers"),
        "An unknown device": ([*over, new, "--device", "gpu"], "cannot use gpu"),
        "An absent GPU": ([*over, new, "--device", "cuda:99"], "cannot use cuda:99"),
        "No tokenizer": ([bare, text, *to_new], "bare has no tokenizer files"),
        "A damaged tokenizer": ([damaged, text, *to_new], "cannot load the tokenizer of damaged"),
        "Another model's tokenizer": ([home / "gpt2", text, *to_new], "the model has only 100"),
        "Answers for an encoder": ([encoder, text, *to_new, "--answers", text], "t5 is none"),
        "An encoder's cache": ([encoder, text, *to_new, "--keys-values", home / "kv"], "no keys"),
        "A model of images": ([image_model, text, *to_new], "reads pixel_values, not text"),
        "A folder with no model": ([home, text, *to_new], "transformers cannot load"),
    }
    table = Table("What the capture script refuses", ["Case", "It says", "Files"])
    before = contents_of(home)
    for case, (arguments, expected) in cases.items():
        words = (refusal(*arguments) or "nothing").replace(f"{home}/", "")
        unchanged = contents_of(home) == before
        cells = [words.splitlines()[0][:100], "unchanged" if unchanged else "changed"]
        table.add(case, *cells, passed=expected in words and unchanged)
    words = refusal(*over, earlier)
    replaced = not words and contents_of(home)[earlier] != before[earlier]
    table.add("An earlier capture, with --force", words or "", "replaced", passed=replaced)
    return table


def run(bench):
    columns = ["Model", "Figure", "Tensors", "Largest deviation"]
    table = Table("Captures against PyTorch's hooks", columns)
    check_t5(bench, table)
    for name in ("packed", "decoded"):
        (bench.scratch / f"{name}.safetensors").unlink()
    check_random_models(bench, table)
    check_languages(bench, table)
    yield table
    yield check_limits(bench)
    random_model(bench, "vit", transformers.AutoModel)
    random_model(bench, "gpt2", transformers.AutoModel, vocab_size=100)
    with mock.patch("huggingface_hub.constants.HF_HUB_CACHE", str(bench.scratch / "hub")):
        table = check_refusals(bench)
    yield table

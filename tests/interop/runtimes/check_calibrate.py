"""`calibrate` on each kind of model, against autograd, PyTorch's hooks and llama-imatrix."""

import json
import sys

import gguf
import llama_cpp
import numpy as np
import sentencepiece
import torch
import transformers
from bench import ROOT, SMOLLM2, T5, Table, execute
from output_error import TOLERANCE, output_error, quantize
from safetensors.numpy import load_file
from texts import calibration_text

sys.path.append(str(ROOT / "tests/interop"))

from calibration_deviations import deviations

PAIRS = {
    "translate English to German: The house is small.": "Das Haus ist klein.",
    "translate English to German: We read a book every day.": "Wir lesen jeden Tag ein Buch.",
}


def write_lines(bench, name, lines):
    (bench.scratch / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return bench.scratch / name


def save_all(bench, model, text, *options, kinds=("activations", "keys-values")):
    files = {kind: bench.scratch / f"{kind}.safetensors" for kind in kinds}
    options = [*options, *(word for kind in kinds for word in (f"--save-{kind}", files[kind]))]
    return files | {"calibration": bench.calibrate(model, text, *options)}


def check_fisher(bench):
    """The quick tests do the same for Mixtral, GPT-2 and BERT."""
    columns = ["Model", "Matrices", "Importance, worst", "Fisher diagonal", "Its sum"]
    table = Table("Deviation from autograd's gradients on other labels, as a median", columns)
    text, reference = ROOT / "resources/runner/evaluation.txt", "calibration_reference.py"
    families = ("llama", "qwen3_moe", "gpt_oss", "vit")
    program = [sys.executable, "-B", ROOT / "tests/interop" / reference]
    execute("env", "-C", bench.scratch, *program, text, *families)
    for family in families:
        path, inputs = bench.scratch / family, ["--text", text, "--tokens", 3072, "--context", 32]
        if family == "vit":
            inputs = ["--inputs", bench.scratch / "pictures", "--tokens", 512]
        bench.cli("calibrate", path, "-o", f"{path}.safetensors", *inputs, "--dtype", "f32")
        found = np.array([*deviations(f"{path}.safetensors", np.load(f"{path}.npz")).values()])
        figures = found[:, 0].max(), *np.median(found[:, 1:], axis=0)
        passed = np.all(np.array(figures) < (1e-3, 0.25, 0.1))
        table.add(family, len(found), *(f"{one:.1e}" for one in figures), passed=passed)
    return table


def check_imatrix(bench):
    table = Table(f"--save-imatrix for {SMOLLM2}", ["Check", "Tensors", "Largest deviation"])
    model, text = bench.model(SMOLLM2), calibration_text(bench)
    f16, path = bench.export(model, "f16.gguf", "--scheme", "f16"), bench.scratch / "ours.gguf"
    bench.calibrate(model, text, "--tokens", 1024, "--save-imatrix", path)
    ours, theirs = (
        {tensor.name: tensor.data for tensor in gguf.GGUFReader(file).tensors}
        for file in (path, llama_cpp.imatrix(bench, f16, "theirs.gguf", text, chunks=2))
    )
    worst = max(np.linalg.norm(ours[n] - one) / np.linalg.norm(one) for n, one in theirs.items())
    table.add("Against llama-imatrix", len(theirs) // 2, f"{worst:.1e}", passed=worst < 5e-3)
    quantized = llama_cpp.quantize(bench, f16, "q4.gguf", "Q4_0", "--imatrix", path)
    used = gguf.GGUFReader(quantized).fields["quantize.imatrix.entries_count"].contents()
    table.add("Taken by llama-quantize", used, "", passed=used == len(ours) // 2)
    return table


def check_seeds(bench):
    table = Table("The model's own text", ["Seeds", "Files"])
    files = []
    for seed in (1, 1, 2):
        path, chunks = bench.scratch / "own.safetensors", ["--tokens", 256, "--context", 32]
        bench.cli(
            "calibrate", bench.scratch / "llama", "-o", path, "--force", "--seed", seed, *chunks
        )
        files.append(path.read_bytes())
    table.add("The same", "are the same", passed=files[0] == files[1])
    table.add("Different", "differ", passed=files[0] != files[2])
    return table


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
    add_row(table, model, "Saved inputs", pairs, len(layers))


def check_t5(bench, table):
    folder = bench.model(T5)
    answers = write_lines(bench, "answers.txt", PAIRS.values())
    files = save_all(bench, folder, write_lines(bench, "text.txt", PAIRS), "--answers", answers)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    layers = hooked(
        transformers.AutoModelForSeq2SeqLM.from_pretrained(folder),
        [tokenizer(text, text_target=to, return_tensors="pt") for text, to in PAIRS.items()],
    )
    layers["shared.weight"] = layers.pop("lm_head.weight")
    add_inputs(table, "T5", files, layers)

    weights = load_file(folder / "model.safetensors")
    calibration = ["--imatrix", files["calibration"], "--activations", files["activations"]]
    calibration += ["--rounding", "nearest"]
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


def hooked_on_pairs(model, tokenizer):
    pairs = [tokenizer(text, text_target=to, return_tensors="pt") for text, to in PAIRS.items()]
    layers = hooked(model, pairs)
    layers["model.shared.weight"] = layers.pop("lm_head.weight")
    return layers


def check_random_models(bench, table):
    text = write_lines(bench, "text.txt", PAIRS)
    tokenizer = transformers.AutoTokenizer.from_pretrained(bench.model(T5))
    for kind in ("bart", "m2m_100"):
        folder, model = random_model(bench, kind, transformers.AutoModelForSeq2SeqLM)
        files = save_all(bench, folder, text, "--answers", bench.scratch / "answers.txt")
        add_inputs(table, f"random {kind}", files, hooked_on_pairs(model, tokenizer))
    folder, model = random_model(bench, "t5", transformers.AutoModelForTextEncoding)
    files = save_all(bench, folder, text, kinds=["activations"])
    lines = [tokenizer(line, return_tensors="pt") for line in PAIRS]
    add_inputs(table, "random T5 encoder", files, hooked(model, lines))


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
    files = save_all(bench, folder, write_lines(bench, "text.txt", PAIRS), *options)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, src_lang="fr", tgt_lang="de")
    layers = hooked_on_pairs(transformers.AutoModelForSeq2SeqLM.from_pretrained(folder), tokenizer)
    add_inputs(table, "random m2m_100 with languages", files, layers)


def check_refusals(bench):
    """Those that need the runner, on the random models that are in the scratch folder."""
    home = bench.scratch
    text = ["--text", home / "text.txt"]
    pairs = [*text, "--answers", home / "answers.txt"]
    table = Table("What calibrate refuses", ["Model", "It says"])
    for model, options, expected in (
        ("m2m_100", pairs, "needs --target-language"),
        ("m2m_100", [*pairs, "--target-language", "xx"], "knows no language 'xx'"),
        ("bart", [*text, "--source-language", "en"], "takes no language"),
        ("t5", pairs, "takes no answers"),
        ("t5", [*text, "--save-keys-values", home / "new.kv"], "has no keys and values"),
        ("llama", ["--context", 2048], "a context of at most 64 tokens"),
        ("vit", text, "reads pictures"),
    ):
        try:
            bench.cli("calibrate", home / model, "-o", home / "new", *options)
            words = "nothing"
        except RuntimeError as error:
            words = str(error).strip().splitlines()[-1].replace(f"{home}/", "")
        table.add(model, words, passed=expected in words and not list(home.glob("new*")))
    return table


def run(bench):
    yield check_fisher(bench)
    yield check_seeds(bench)
    table = Table("Against PyTorch's hooks", ["Model", "Figure", "Tensors", "Largest deviation"])
    check_t5(bench, table)
    check_random_models(bench, table)
    check_languages(bench, table)
    yield table
    yield check_refusals(bench)
    yield check_imatrix(bench)

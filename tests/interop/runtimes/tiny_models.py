"""A tiny random model of every family in transformers that can be built small, and its inputs."""

import inspect
import math

import torch
import transformers
from transformers.models.auto import modeling_auto as auto

WIDTH, INNER, HEADS, TOKENS, SIDE, LENGTH = 128, 256, 2, 320, 32, 8
MOST_WEIGHTS = 24_000_000

# A family is built with the first of these heads that it has.
KINDS = {
    "encoder-decoder": [
        auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
        auto.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES,
    ],
    "multimodal": [auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES],
    "encoder": [
        auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
        auto.MODEL_FOR_CTC_MAPPING_NAMES,
        auto.MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING_NAMES,
    ],
    "causal": [auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES],
    "vision": [
        auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES,
        auto.MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES,
        auto.MODEL_FOR_ZERO_SHOT_IMAGE_CLASSIFICATION_MAPPING_NAMES,
        auto.MODEL_FOR_IMAGE_MAPPING_NAMES,
    ],
    "other head": [
        auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES,
        auto.MODEL_FOR_SEMANTIC_SEGMENTATION_MAPPING_NAMES,
        auto.MODEL_FOR_DEPTH_ESTIMATION_MAPPING_NAMES,
    ],
    "bare": [auto.MODEL_MAPPING_NAMES],
}

SIZES = {
    WIDTH: """hidden_size d_model n_embd dim embed_dim emb_dim embedding_size word_embed_proj_dim
        moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size q_lora_rank
        kv_lora_rank out_hidden_size projection_dim lru_width expert_ffn_hidden_size embedding_dim
        moe_shared_expert_intermediate_size pooler_hidden_size pooler_output_size d_embed
        classifier_proj_size output_hidden_size attention_hidden_size cross_attention_hidden_size
        o_lora_rank hidden_size_per_layer_input text_hidden_size""",
    INNER: """intermediate_size ffn_dim d_ff n_inner d_inner hidden_dim encoder_ffn_dim dff
        decoder_ffn_dim ffn_hidden_size intermediate_size_mlp dense_intermediate_size mlp_dim
        prefix_dense_intermediate_size dim_ff""",
    HEADS: """num_attention_heads n_head n_heads num_heads num_key_value_heads attention_heads
        encoder_attention_heads decoder_attention_heads num_kv_heads kv_n_heads index_n_heads
        linear_num_key_heads linear_num_value_heads encoder_num_attention_heads linear_num_heads
        decoder_num_attention_heads encoder_num_key_value_heads decoder_num_key_value_heads
        num_global_key_value_heads o_groups swa_num_attention_heads swa_num_key_value_heads
        num_experts_per_tok moe_topk moe_k top_k_experts zero_expert_num""",
    WIDTH // HEADS: """head_dim d_kv d_head v_head_dim kv_channels attention_head_size dim_head
        linear_key_head_dim linear_value_head_dim index_head_dim global_head_dim qk_head_dim
        linear_head_dim swa_head_dim attention_head_dim""",
    32: "qk_rope_head_dim qk_nope_head_dim rotary_dim mamba_d_head",
    TOKENS: """vocab_size src_vocab_size tgt_vocab_size decoder_vocab_size entity_vocab_size
        vocab_size_per_layer_input unpadded_vocab_size""",
    4: "num_experts num_local_experts n_routed_experts moe_num_experts index_topk num_queries",
    1: "n_group num_group topk_group first_k_dense_replace n_groups mamba_n_groups",
    8: "mamba_n_heads mamba_num_heads",
    16: "mamba_d_state state_size ssm_state_size mamba_chunk_size chunk_size",
    0: "num_kv_shared_layers",
}
SIZE_OF = {name: size for size, names in SIZES.items() for name in names.split()}
DEPTHS = """num_hidden_layers n_layer n_layers num_layers num_decoder_layers encoder_layers depth
    decoder_layers num_encoder_layers encoder_num_hidden_layers decoder_num_hidden_layers"""

# What the shrinking by name gets wrong, and settings that bring out a family's every kind of layer.
MROPE = {"text_config": {"rope_parameters": {"mrope_section": [8, 12, 12]}}}
RESNET = {"model_type": "resnet", "depths": [1] * 4, "hidden_sizes": [32] * 4, "embedding_size": 16}
DETR = {"backbone_config": RESNET | {"out_features": ["stage2", "stage3", "stage4"]}}
SETTINGS = {
    "align": {
        "vision_config": {"width_coefficient": 0.4, "depth_coefficient": 0.1, "hidden_dim": 512}
    },
    "bailing_hybrid": {"n_group": 1, "topk_group": 1},
    "blip-2": {"image_token_index": 30},
    "conditional_detr": DETR,
    "dab-detr": DETR,
    "deformable_detr": DETR,
    "detr": DETR,
    "table-transformer": DETR,
    "efficientnet": {"width_coefficient": 0.4, "depth_coefficient": 0.1, "hidden_dim": 512},
    "emu3": {
        "vocabulary_map": {"<image>": 30, "<|extra_200|>": 31},
        "vq_config": {"base_channels": 32},
    },
    "florence2": {
        "vision_config": {"embed_dim": [32] * 4, "num_heads": [1] * 4, "num_groups": [1] * 4}
    },
    "glm5_next": {"text_config": {"index_topk": 16}},
    "hunyuan_vl": {"text_config": {"head_dim": 64}},
    "instructblip": {"image_token_index": 30},
    "janus": {"vq_config": {"base_channels": 32, "num_embeddings": 64}},
    "mobilevitv2": {"image_size": 64, "patch_size": 2},
    "perceiver": {"d_latents": WIDTH, "num_latents": 8, "num_self_attends_per_block": 2},
    "zamba": {"num_hidden_layers": 4, "layers_block_type": ["mamba", "hybrid"] * 2},
    "zamba2": {"mamba_headdim": 32, "attention_hidden_size": INNER, "attention_head_dim": WIDTH},
    "audio-spectrogram-transformer": {"max_length": 32, "num_mel_bins": 32},
    "bamba": {"attn_layer_indices": [1], "mamba_d_head": 32},
    "chameleon": {"vocabulary_map": {"<image>": 30}, "vq_config": {"base_channels": 32}},
    "codegen": {"n_head": 4},
    "dbrx": {
        "attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0},
        "ffn_config": {"hidden_size": WIDTH},
    },
    "dots1": {"n_shared_experts": 1},
    "falcon_h1": {"mamba_d_ssm": INNER},
    "glm46v": MROPE,
    "glm4v": MROPE,
    "glm_ocr": MROPE,
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "mamba2": {"num_heads": 4},
    "paddleocr_vl": MROPE,
    "qwen2_5_vl": MROPE,
    "qwen2_vl": MROPE,
    "recurrent_gemma": {"num_hidden_layers": 3},
    "mobilebert": {"hidden_size": INNER},
    "reformer": {"axial_pos_embds_dim": [64, 64], "axial_pos_shape": [2, 4]},
    "swinv2": {"pretrained_window_sizes": [0, 0, 0, 0]},
    "esm": {"pad_token_id": 1, "mask_token_id": 2},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"]},
    "hunyuan_v1_dense": {"head_dim": 64},
    "hunyuan_v1_moe": {"head_dim": 64},
    "kimi_linear": {"num_experts_per_token": 2},
    "layoutlmv3": {"coordinate_size": 24, "shape_size": 16},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"], "num_dense_layers": 1},
    "lilt": {"hidden_size": 192},
    "mimo_v2_flash": {"num_attention_heads": 4},
    "ministral": {"head_dim": 64},
    "mistral4": {"head_dim": 64},
    "glm4v_moe": {"text_config": {"rope_parameters": {"mrope_section": [4, 6, 6]}}},
    "qwen2_5_omni_thinker": MROPE,
    "xmod": {"default_language": "en_XX"},
    "zaya": {"num_experts_per_tok": 1},
}


def families():
    """The kind and the class of each family, by its model_type."""
    found = {}
    for kind, mappings in KINDS.items():
        for mapping in mappings:
            for family, name in mapping.items():
                found.setdefault(family, (kind, name if isinstance(name, str) else name[0]))
    return dict(sorted(found.items()))


def layers_to_keep(values, depth):
    """The first two layers, and the first of each further kind."""
    lists = [v for v in values.values() if isinstance(v, list) and len(v) == depth]
    kinds = [str([kinds[i] for kinds in lists if isinstance(kinds[i], str)]) for i in range(depth)]
    return sorted({0, 1, *(kinds.index(kind) for kind in kinds)})


def shrunk(values):
    small = dict(values)
    for name in DEPTHS.split():
        depth = values.get(name)
        if not isinstance(depth, int) or depth <= 2:
            continue
        kept = layers_to_keep(values, depth)
        small[name] = len(kept)
        for key, value in values.items():
            if isinstance(value, list) and len(value) == depth:
                small[key] = [value[i] for i in kept]
        if own := values.get("per_layer_config"):
            own = {int(layer): shrunk(settings) for layer, settings in own.items()}
            small["per_layer_config"] = {
                new: own[old] for new, old in enumerate(kept) if old in own
            }
    for key, value in values.items():
        if key == "per_layer_config":
            continue
        if key in ("out_features", "out_indices", "stage_names") and "depths" not in values:
            del small[key]
        elif value is None and key in (
            "num_key_value_heads",
            "num_experts_per_tok",
            "vocab_size",
            "n_routed_experts",
        ):
            small[key] = SIZE_OF[key]
        elif isinstance(value, dict):
            small[key] = shrunk(value)
        elif type(value) is int and key in SIZE_OF and value > 0:
            small[key] = SIZE_OF[key]
        elif type(value) is int and value >= TOKENS and key.endswith(("_id", "_token_index")):
            small[key] = 20 + value % 97
        elif key == "image_size" and "patch_size" in values and "depths" not in values:
            small[key] = SIDE if type(value) is int else [SIDE, SIDE]
            small["patch_size"] = (
                SIDE // 4 if type(values["patch_size"]) is int else [SIDE // 4] * 2
            )
    if values.get("qk_rope_head_dim") and "head_dim" in values:
        small["head_dim"] = small["qk_rope_head_dim"]
    if "depths" in values:
        stages = len(values["depths"])
        small["depths"] = [min(depth, 1) for depth in values["depths"]]
        for key in ("embed_dim", "hidden_size", "num_layers"):
            if key in values:
                small[key] = values[key]
        if isinstance(values.get("num_heads"), list) and "embed_dim" in values:
            small |= {"embed_dim": 32, "num_heads": [1] * stages}
            small.pop("hidden_size", None)
        if "hidden_sizes" in values and "num_attention_heads" not in values:
            small["hidden_sizes"] = [128] * len(values["hidden_sizes"])
    if "conv_dim" in values and isinstance(values["conv_dim"], (list, tuple)):
        small["conv_dim"] = [32] * len(values["conv_dim"])
    if "mrope_section" in values:
        small["mrope_section"] = [8, 12, 12]
    return small


def merged(values, changes):
    for key, change in changes.items():
        nested = (
            isinstance(change, dict)
            and "model_type" not in change
            and isinstance(values.get(key), dict)
        )
        values[key] = merged(values[key], change) if nested else change
    return values


def tiny_config(family):
    kind = transformers.CONFIG_MAPPING[family]
    return kind.from_dict(merged(shrunk(kind().to_dict()), SETTINGS.get(family, {})))


def build(family, class_name):
    kind = getattr(transformers, class_name)
    with torch.device("meta"):
        weights = sum(p.numel() for p in kind(tiny_config(family)).parameters())
    if weights > MOST_WEIGHTS:
        raise ValueError(f"it still has {weights:,} weights")
    torch.manual_seed(0)
    model = kind(tiny_config(family)).float()
    # The usual start, with tiny or zero weights, would hide a layer that loads wrongly.
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.ndim == 4 and parameter.shape[0] > 1 and name.endswith("weight"):
                parameter.normal_(0, 1 / math.sqrt(parameter[0].numel()))
            elif parameter.ndim == 2 and name.endswith("weight") and "norm" not in name:
                parameter.normal_(0, 0.7 / math.sqrt(max(parameter.shape)))
    return model.eval()


def image_for(config):
    config = getattr(config, "vision_config", getattr(config, "encoder", config))
    side = getattr(config, "image_size", None) or 64
    sides = side if isinstance(side, (list, tuple)) else (side, side)
    return torch.randn(1, getattr(config, "num_channels", 3), *sides[-2:])


def features_of(config):
    config = getattr(config, "encoder_config", config)
    return getattr(config, "feature_projection_input_dim", getattr(config, "num_mel_bins", 80))


def inputs_for(model):
    torch.manual_seed(1)
    config = model.config
    accepted = inspect.signature(model.forward).parameters
    main = model.main_input_name
    main = main if isinstance(main, str) else main[0]
    tokens = torch.arange(4, 4 + LENGTH)[None]
    if hasattr(model, "logit_scale") and "pixel_values" in accepted:
        tokens = torch.cat([tokens, tokens.flip(1)])  # Each text gives one logit.
    inputs = {}
    if main == "pixel_values" and hasattr(config, "num_frames"):
        inputs[main] = torch.stack([image_for(config)] * config.num_frames, dim=1)
    elif main == "pixel_values" or (hasattr(model, "logit_scale") and "pixel_values" in accepted):
        inputs["pixel_values"] = image_for(config)
    elif main == "input_values" and config.model_type == "audio-spectrogram-transformer":
        inputs[main] = torch.randn(1, config.max_length, config.num_mel_bins)
    elif main == "input_values":
        inputs[main] = torch.randn(1, 4000)
    elif main == "input_features" and hasattr(config, "num_mel_bins"):
        inputs[main] = torch.randn(1, config.num_mel_bins, 2 * config.max_source_positions)
    elif main == "input_features":
        inputs[main] = torch.randn(1, 64, features_of(config))
    if "input_ids" in accepted and main not in ("input_features", "inputs"):
        inputs["input_ids"] = tokens
    if main == "inputs":
        inputs[main] = torch.randn(1, 4000) if config.is_encoder_decoder else tokens
    if "qformer_input_ids" in accepted:
        inputs["qformer_input_ids"] = tokens
    if "use_cache" in accepted:
        inputs["use_cache"] = False
    if "decoder_input_ids" in accepted:
        inputs["decoder_input_ids"] = tokens
    return inputs


@torch.no_grad()
def outputs_of(model):
    """The logits, or for a model without a head its last hidden state."""
    inputs = inputs_for(model)
    inputs = {
        k: v.to(model.dtype) if torch.is_tensor(v) and v.is_floating_point() else v
        for k, v in inputs.items()
    }
    outputs = model(**inputs)
    for name in ("logits", "logits_per_image", "last_hidden_state"):
        if getattr(outputs, name, None) is not None:
            return getattr(outputs, name).float()
    return outputs[0].float()

"""Tiny models of transformers with random weights, and batches that they can learn from."""

import torch
import transformers

WORDS, BATCH = 64, 8
_SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
_TOKENS = {"vocab_size": WORDS, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_TEXT = _SIZES | _TOKENS
_DECODER = _TEXT | {"num_key_value_heads": 1, "head_dim": 16}
_PIXELS = {"image_size": 32, "patch_size": 8}
_BOTH_SIDES = _TOKENS | {
    "d_model": 32,
    "decoder_start_token_id": 1,
    **{
        f"{side}_{size}": value
        for side in ("encoder", "decoder")
        for size, value in {"layers": 2, "attention_heads": 2, "ffn_dim": 64}.items()
    },
}
_T5 = _TOKENS | {
    "d_model": 32,
    "d_kv": 16,
    "d_ff": 64,
    "num_layers": 2,
    "num_heads": 2,
    "decoder_start_token_id": 0,
}


def text():
    """Rows that count upwards, padded to a length that differs between batches."""
    lengths = torch.randint(5, 17, (BATCH, 1))
    places = torch.arange(int(lengths.max()))
    mask = (places < lengths).long()
    tokens = 4 + (torch.randint(WORDS, (BATCH, 1)) + places) % (WORDS - 4)
    return {"input_ids": tokens * mask, "attention_mask": mask}


def labelled_text():
    batch = text()
    return batch | {"labels": batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)}


def masked_text():
    batch = labelled_text()
    hidden = torch.rand(batch["labels"].shape) < 0.3
    return batch | {
        "input_ids": batch["input_ids"].masked_fill(hidden, 3),
        "labels": batch["labels"].masked_fill(~hidden, -100),
    }


def classified_text():
    batch = text()
    return batch | {"labels": (batch["input_ids"][:, 0] > WORDS // 2).long()}


def images():
    labels = torch.randint(2, (BATCH,))
    stripes = torch.sin(torch.arange(32) * (1 + labels[:, None, None, None]))
    return {"pixel_values": stripes + torch.randn(BATCH, 3, 32, 32), "labels": labels}


def captioned_images():
    return text() | {"pixel_values": images()["pixel_values"], "return_loss": True}


def spectrograms():
    return {"input_features": torch.randn(BATCH, 8, 40), "labels": labelled_text()["labels"]}


def waves():
    mask = (torch.arange(800) < torch.randint(600, 801, (BATCH, 1))).long()
    values = torch.randn(BATCH, 800) * mask
    return {"input_values": values, "attention_mask": mask, "labels": labelled_text()["labels"]}


# By model type: the head, the batches and the configuration.
FAMILIES = {
    "bert": ("AutoModelForMaskedLM", masked_text, _TEXT),
    "deberta-v2": (
        "AutoModelForSequenceClassification",
        classified_text,
        _TEXT | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]},
    ),
    "gpt2": (
        "AutoModelForCausalLM",
        labelled_text,
        _TOKENS | {"n_embd": 32, "n_head": 2, "n_layer": 2},
    ),
    "llama": ("AutoModelForCausalLM", labelled_text, _DECODER),
    "mamba": (
        "AutoModelForCausalLM",
        labelled_text,
        _TOKENS | {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
    ),
    "t5": ("AutoModelForSeq2SeqLM", labelled_text, _T5),
    "bart": ("AutoModelForSeq2SeqLM", labelled_text, _BOTH_SIDES),
    "swin": (
        "AutoModelForImageClassification",
        images,
        {
            "image_size": 32,
            "embed_dim": 16,
            "depths": [2, 2],
            "num_heads": [2, 2],
            "window_size": 4,
        },
    ),
    "resnet": (
        "AutoModelForImageClassification",
        images,
        {"embedding_size": 16, "hidden_sizes": [32, 64], "depths": [1, 2]},
    ),
    "clip": (
        "AutoModel",
        captioned_images,
        {"text_config": _TEXT, "vision_config": _SIZES | _PIXELS, "projection_dim": 16},
    ),
    "whisper": (
        "AutoModelForSpeechSeq2Seq",
        spectrograms,
        _BOTH_SIDES | {"num_mel_bins": 8, "max_source_positions": 20},
    ),
    "wav2vec2": (
        "AutoModelForCTC",
        waves,
        _TEXT
        | {"conv_dim": [16, 16], "conv_stride": [5, 4], "conv_kernel": [10, 8]}
        | {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2},
    ),
    "mixtral": (
        "AutoModelForCausalLM",
        labelled_text,
        _DECODER | {"num_local_experts": 8, "output_router_logits": True},
    ),
    "switch_transformers": (
        "AutoModelForSeq2SeqLM",
        labelled_text,
        _T5
        | {"num_decoder_layers": 2, "num_experts": 8}
        | {"num_sparse_encoder_layers": 1, "num_sparse_decoder_layers": 1},
    ),
}


def build(family, **options):
    """A model, and the function that makes a batch for it. It seeds all generators."""
    transformers.set_seed(0)
    head, batch, settings = FAMILIES[family]
    config = transformers.AutoConfig.for_model(family, **settings)
    return getattr(transformers, head).from_config(config, **options), batch


def rows(batch, count):
    """As a data set, whose rows have one length."""
    cut = [{key: value[:, :5] for key, value in batch().items()} for _ in range(count // BATCH)]
    return [{key: value[n] for key, value in one.items()} for one in cut for n in range(BATCH)]

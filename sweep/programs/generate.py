"""Generates from padded prompts in each of the common ways."""

from common import plant, print_result
from models import build, text

WAYS = [
    {},
    {"do_sample": True, "top_k": 8, "top_p": 0.9, "temperature": 0.7, "repetition_penalty": 1.2},
    {"num_beams": 3, "no_repeat_ngram_size": 2, "min_new_tokens": 3},
    {"num_beams": 2, "do_sample": True, "top_k": 8, "suppress_tokens": [5, 6]},
    {"cache_implementation": "static"},
]


def is_sampling():
    return way is WAYS[1]


results = []
for family in ("llama", "t5"):
    model, _ = build(family)
    plant(model.eval(), is_sampling)
    prompts = {key: value.flip(1) for key, value in text().items()}
    for way in WAYS:
        output = model.generate(
            **prompts, **way, max_new_tokens=6, output_scores=True, return_dict_in_generate=True
        )
        results += [output.sequences, *output.scores]
print_result(*results)

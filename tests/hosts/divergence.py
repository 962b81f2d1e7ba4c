"""divergence.py CHUNKS NAME...

Prints, as JSON, the KL divergence from the bf16 model's logits of each quantization of the trained
model, for each chunk of Python's manual: the host's own, and then with the plug-in. A model that is
loaded before the plug-in stays with the host, so one process does it all.
"""

import json
import sys
from pydoc_data.topics import topics

import llama_cpp
import numpy as np
from granite import granite

import cpumoe

LENGTH = 255


def load(name):
    threads = {"n_threads": 2, "n_threads_batch": 2}
    return llama_cpp.Llama(str(granite(name)), n_ctx=256, logits_all=True, verbose=False, **threads)


def log_probabilities(model, chunk):
    """Each chunk begins as a document does."""
    model.reset()
    model.eval([model.token_bos(), *chunk.tolist()])
    scores = model.scores[1 : LENGTH + 1]
    scores = scores - scores.max(axis=1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


if __name__ == "__main__":
    chunks, names = int(sys.argv[1]), sys.argv[2:]
    exact, models = load("BF16"), {f"{name} host": load(name) for name in names}
    cpumoe.attach_to_llama_cpp()
    models |= {f"{name} cpumoe": load(name) for name in names}

    # This ends the plug-in's report, which would go on to count the host's models too.
    models[f"{names[-1]} cpumoe"].eval([0])

    text = " ".join(" ".join(topics.values()).split()[: LENGTH * chunks])
    found = {name: [] for name in models}
    for chunk in np.reshape(exact.tokenize(text.encode())[: LENGTH * chunks], (chunks, LENGTH)):
        wanted = log_probabilities(exact, chunk)
        chances = np.exp(wanted)
        for name, model in models.items():
            terms = chances * (wanted - log_probabilities(model, chunk))
            found[name].append(float(terms.sum(axis=1).mean()))
    print(json.dumps(found))

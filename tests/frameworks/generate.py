"""distilgpt2 generates 8 tokens on the GPU, and they must be the CPU's."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"

tokenizer = AutoTokenizer.from_pretrained(NAME)
model = AutoModelForCausalLM.from_pretrained(NAME).eval()
prompt = tokenizer("A simulator of a GPU is", return_tensors="pt")


def generate(device: str) -> list[int]:
    tokens = model.to(device).generate(
        **prompt.to(device), max_new_tokens=8, do_sample=False, pad_token_id=tokenizer.eos_token_id
    )
    return list(tokens[0].tolist())


with torch.no_grad():
    on_cpu, on_gpu = generate("cpu"), generate("cuda")
print(repr(tokenizer.decode(on_gpu)))
assert on_gpu == on_cpu, tokenizer.decode(on_cpu)
print("PASS")

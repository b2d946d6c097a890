# Embeds text with all-MiniLM-L6-v2. The first run downloads the model (90 MB) from Hugging Face.
#
#   rootlast run examples/embeddings

transform:
  input: ./sentences.jsonl
  function: ./embed.py:Embedder
  settings:
    model: Xenova/all-MiniLM-L6-v2
  batch_size: 64

executor:
  name: local

storage:
  path: ./dataset

run:
  run_id: embeddings

requirements: ./requirements.txt

"""Adapters for spaCy, LangChain and LlamaIndex. Each module needs the extra of its own name."""

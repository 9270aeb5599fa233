//! Picks an LLM's next token.

"""What llama.cpp offers beyond Chat Completions: it says what it can do, and saves a checkpoint's KV state."""

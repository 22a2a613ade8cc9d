"""The JSON Schema of an answer, in the form in which each server takes it."""

"""Where items come from: files, rows and lists. A source lists its items, and loads each when its turn comes."""

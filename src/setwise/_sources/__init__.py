"""A place in, frames out. Only here is a file's spelling worked out, anew for each file."""

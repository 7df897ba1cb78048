"""The programs that run in the pods. They come in a ConfigMap."""

"""The script of `./dev gpu-check`. It needs Python 3.10 and PyTorch, and no other package."""

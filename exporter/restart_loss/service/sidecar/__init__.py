"""`restart-loss sidecar`: an observer inside the pods that it watches, which must never harm them."""

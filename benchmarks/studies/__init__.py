"""Case studies on real programs. benchmarks/run starts them."""

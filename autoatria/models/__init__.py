"""What a trained model stores: its manifest, weights, graphs and archive. Nothing here imports torch."""

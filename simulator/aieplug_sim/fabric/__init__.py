"""All of the array but the cores' instructions. docs/fabric.md is the guide."""

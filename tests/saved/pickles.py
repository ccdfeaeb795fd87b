"""Looking inside a saved model's pickle."""

import pickletools


def private_paths(folder):
    """The modules of evalkit that a saved model's pickle names."""
    operations = pickletools.genops((folder / "estimators.pkl").read_bytes())
    texts = {argument for _, argument, _ in operations if isinstance(argument, str)}
    return {text for text in texts if text.startswith("evalkit.")}
